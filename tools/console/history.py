"""What a report keeps of a run. Each series is thinned as it grows, so memory does not depend on its length."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from nctr.engine.block import Block
from nctr.engine.errors import described
from nctr.engine.mixing import unmixed
from nctr.engine.recognizers.installed import installed, resolved
from nctr.engine.results import Applied, Origin, Results
from nctr.engine.tracks.state import END, FAR, RENEW, SKIPPED
from nctr.tools.console.views import Thinned, View

MAX_TRACKS = 5000
MAX_POINTS = 160  # of a curve
MAX_CURVES = 5  # classes whose probability is drawn
MAX_VIEWS = 8  # of a track


@dataclass
class Life:
    """One track from its first row to its end. A reused id has several."""

    name: str
    rows: int = 0
    states: Thinned = field(default_factory=lambda: Thinned(MAX_POINTS))
    said: dict[str, Thinned] = field(default_factory=dict)  # by channel
    views: dict[str, "_Picture"] = field(default_factory=dict)  # by channel

    def conclude(self, results: Results, number: int) -> None:
        t, figures = float(results.t[number]), (results.belief, results.plausibility, results.conflict)
        state = results.label[number], results.intent[number], *(float(one[number]) for one in figures)
        self.states.add((t, *state, results.probability[number].tolist(), results.classes))

    def hear(self, origin: Origin, number: int, t: float, channel: str, nodes: list[str]) -> None:
        if origin.has_evidence[number]:
            best = int((mass := origin.mass[origin.row[number]]).argmax())
            self.said.setdefault(channel, Thinned(MAX_POINTS // 2)).add((t, nodes[best], round(float(mass[best]), 2)))

    def summary(self) -> dict[str, Any]:
        states = self.states.all()
        t, label, intent, belief, plausibility, conflict, probability, classes = zip(*states) if states else [()] * 8
        by_name = [dict(zip(*pair)) for pair in zip(classes, probability)]
        weight = sum(map(Counter, [*by_name[:: 1 + len(by_name) // 8], *by_name[-1:] * 8]), Counter[str]())
        return {
            "track": self.name,
            "rows": self.rows,
            "t": t,
            "label": label,
            "intent": intent[-1] if intent else "unknown",
            "belief": _short(belief),
            "plausibility": _short(plausibility),
            "conflict": _short(conflict),
            "probability": {
                name: _short([one.get(name, 0) for one in by_name]) for name, _ in weight.most_common(MAX_CURVES)
            },
            "said": {channel: said.all() for channel, said in self.said.items()},
            "views": [drawn | {"channel": name} for name, view in self.views.items() if (drawn := view.drawn())],
        }


def _short(values: Any) -> list[float]:
    return np.round(values, 3).tolist()


class History:
    def __init__(self, site: tuple[float, float] | None) -> None:
        self.site = site
        self.lives: list[Life] = []
        self.left_out = 0  # tracks beyond MAX_TRACKS that ended
        self._open: dict[str, Life] = {}
        self._leapt: dict[str, Life] = {}
        self._views = {one.topic.name: one.view for one in reversed(installed().declarations.values()) if one.view}
        self._pictures: Counter[str] = Counter()  # by kind

    def add(self, results: Results, nodes: list[str]) -> None:
        for piece in results.pieces or [results]:
            if piece.applied:
                self._follow(piece, piece.applied, nodes)
                continue
            for number, (name, final) in enumerate(zip(piece.track, piece.final.tolist())):  # of links
                if final:
                    self._end(name)
                elif life := self._life(name):
                    life.conclude(piece, number)

    def _follow(self, results: Results, applied: Applied, nodes: list[str]) -> None:
        """Take rows and their results in step, so that a row belongs to the life that it was part of."""
        assert results.origin is not None
        batch, sequence = unmixed(applied.batch), applied.batch.sequence()
        plain = [(block, row) for block in batch.blocks for row in range(len(block))]
        given, turns = [plain[one] for one in batch.sequence().tolist()], sequence.argsort().tolist()
        refused = deque(sequence[applied.rows["outcome"][sequence] == SKIPPED].tolist())
        part, trial = (applied.rows[name].tolist() for name in ("part", "trial"))
        origins, number = [*results.origin.row.tolist(), None], 0

        def observe(place: int, name: str | None) -> tuple[Life | None, str]:
            block, row = given[turns[place]]
            channel = f"{block.source} · {block.kind} {applied.bands.get(part[place], '(refused)')}".rstrip()
            name = name or block.track[row]
            life = self._life(name, trial[place] == FAR) if block.is_sent else self._open.get(name)
            if life and block.is_sent:
                self._observe(life, block, row, channel)
            return life, channel

        for event in applied.events.tolist():
            while refused and event >= 0 and turns[refused[0]] < turns[event]:
                observe(refused.popleft(), None)
            if event in (END, RENEW):
                self._end(results.track[number], event == RENEW)
                number += 1
            elif event >= 0:
                life, channel = observe(event, applied.tracks[event] if applied.tracks else None)
                if origins[number] == event:
                    if life:
                        life.conclude(results, number)
                        life.hear(results.origin, number, float(results.t[number]), channel, nodes)
                    number += 1
        for place in refused:
            observe(place, None)

    def _life(self, name: str, has_leapt: bool = False) -> Life | None:
        """A track whose time has leapt far has a new life, if it turns out to have ended there."""
        if has_leapt:
            return self._leapt.setdefault(name, Life(name))
        self._leapt.pop(name, None)
        if name not in self._open and len(self.lives) < MAX_TRACKS:
            self.lives.append(self._open.setdefault(name, Life(name)))
        return self._open.get(name)

    def _end(self, name: str, is_renewed: bool = False) -> None:
        self.left_out += self._open.pop(name, None) is None
        if (life := self._leapt.pop(name, None)) and is_renewed and len(self.lives) < MAX_TRACKS:
            self.lives.append(self._open.setdefault(name, life))

    def _observe(self, life: Life, block: Block, row: int, channel: str) -> None:
        life.rows += 1
        if channel not in life.views and block.kind in self._views and len(life.views) < MAX_VIEWS:
            self._pictures[block.kind] += 1
            life.views[channel] = _Picture(self._views[block.kind], self._pictures[block.kind])
        if channel in life.views:
            life.views[channel].add(block, row)


class _Picture:
    """The `number`th of a recognizer's views. Where that fails, the page says so in its place."""

    def __init__(self, declared: Any, number: int) -> None:
        self._view: View | None = None
        self._failure = ""
        try:
            if number <= getattr(make := resolved(declared), "most", View.most):
                self._view = make()
        except Exception as error:
            self._failure = described(error)

    def add(self, block: Block, row: int) -> None:
        try:
            if self._view:
                self._view.add(block, row)
        except Exception as error:
            self._failure = described(error)

    def drawn(self) -> dict[str, Any] | None:
        try:
            if self._view and (drawn := self._view.drawn()):
                return msgspec.json.decode(msgspec.json.encode(drawn, enc_hook=lambda one: one.tolist()), type=dict)
        except Exception as error:
            self._failure = described(error)
        return {"as": "failure", "title": self._failure} if self._failure else None
