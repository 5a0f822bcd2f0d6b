"""What a report keeps of a run. Each series is thinned as it grows, so memory does not depend on its length."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from nctr.engine.block import END, Batch, Block, Stream
from nctr.engine.errors import described
from nctr.engine.recognizers.installed import installed, resolved
from nctr.engine.results import Results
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
        self._views = {one.topic.name: one.view for one in reversed(installed().declarations.values()) if one.view}
        self._pictures: Counter[str] = Counter()  # by kind

    def add(self, batch: Batch, results: Results, nodes: list[str]) -> None:
        """Follow a batch's rows and its results in step, so that a row belongs to the life that it was part of."""
        assert results.origin is not None
        channels = [_channel(block, results.streams.get(number)) for number, block in enumerate(batch.blocks)]
        places = [(block, row, channel) for block, channel in zip(batch.blocks, channels) for row in range(len(block))]
        turn = np.argsort(batch.sequence())  # of each row
        pending = iter(batch.sequence().tolist())
        shown = 0
        for number, origin in enumerate(results.origin.row.tolist()):
            if origin < 0:
                self.left_out += self._open.pop(results.track[number], None) is None
                continue
            while shown <= turn[origin]:
                self._observe(*places[next(pending)])
                shown += 1
            if life := self._open.get(results.track[number]):
                self._conclude(life, results, number, places[origin][2], nodes)
        for place in pending:
            if places[place][0].track[places[place][1]] in self._open or not results.final.any():
                self._observe(*places[place])

    def _observe(self, block: Block, row: int, channel: str) -> None:
        name = block.track[row]
        if block.kind == END or not block.is_sent or (name not in self._open and len(self.lives) >= MAX_TRACKS):
            return
        if name not in self._open:
            self.lives.append(self._open.setdefault(name, Life(name)))
        life = self._open[name]
        life.rows += 1
        if channel not in life.views and block.kind in self._views and len(life.views) < MAX_VIEWS:
            self._pictures[block.kind] += 1
            life.views[channel] = _Picture(self._views[block.kind], self._pictures[block.kind])
        if channel in life.views:
            life.views[channel].add(block, row)

    def _conclude(self, life: Life, results: Results, number: int, channel: str, nodes: list[str]) -> None:
        assert results.origin is not None
        t, figures = float(results.t[number]), (results.belief, results.plausibility, results.conflict)
        state = results.label[number], results.intent[number], *(float(one[number]) for one in figures)
        life.states.add((t, *state, results.probability[number].tolist(), results.classes))
        if results.origin.has_evidence[number]:
            mass = results.origin.mass[results.origin.row[number]]
            best = int(mass.argmax())
            life.said.setdefault(channel, Thinned(MAX_POINTS // 2)).add((t, nodes[best], round(float(mass[best]), 2)))


def _channel(block: Block, stream: Stream | None) -> str:
    return f"{block.source} · {block.kind} {stream.band if stream else '(refused)'}".rstrip()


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
