"""The latest result of each track, as a table for a terminal."""

from typing import Any

from rich.table import Table

from nctr.engine.results import Results
from nctr.engine.tree import UNKNOWN
from nctr.tools.terminal import table

MAX_TRACKS = 2000  # remembered; the ones that changed longest ago are forgotten
HEADINGS = ("track", "label", "likeliest", "intent", "belief", "plausibility", "conflict", "t", "")


class Board:
    def __init__(self) -> None:
        self.rows: dict[str, dict[str, Any]] = {}

    def update(self, results: Results) -> None:
        for row in results:
            self.rows.pop(row["track"], None)
            self.rows[row["track"]] = row
        for track in list(self.rows)[:-MAX_TRACKS]:
            del self.rows[track]

    def table(self, height: int) -> Table:
        """As many of the latest tracks as fit in `height` lines, live ones first."""
        latest = sorted(self.rows.values(), key=lambda row: not row["final"])[-max(1, height - 6) :]
        latest.sort(key=lambda row: (row["final"], len(row["track"]), row["track"]))
        live = sum(not row["final"] for row in self.rows.values())
        return table(HEADINGS, map(_cells, latest), f"{live} live, {len(self.rows) - live} ended", left=4)


def likeliest(row: dict[str, Any]) -> str:
    name, probability = max(row["probability"].items(), key=lambda pair: pair[1])
    return f"{name} {probability:.2f}"


def _cells(row: dict[str, Any]) -> list[str]:
    declared = row["label"] != UNKNOWN
    figures = [f"{row[name]:.2f}" if declared else "-" for name in ("belief", "plausibility")]
    intent = "-" if row["intent"] == UNKNOWN else row["intent"]
    ended = "ended" if row["final"] else ""
    return [
        row["track"],
        row["label"],
        likeliest(row),
        intent,
        *figures,
        f"{row['conflict']:.2f}",
        f"{row['t']:.1f}",
        ended,
    ]
