"""Recognizers that go wrong on demand. A row's column `x` says how: 0 is a good row, and n is `WAYS[n - 1]`."""

import asyncio
import sys

import numpy as np

from nctr import Block
from nctr.engine.errors import Rejected
from nctr.engine.masses import Scores
from nctr.engine.recognizers import INTENT, Accepted, Declaration, Job, Observed, Topic
from nctr.tools.console.views import View

ENDED = []  # each channel that a recognizer was told of, with the tracks that it had seen there


def fail(error):
    raise error


def scores(**changes):
    return lambda good: Observed(good._replace(**{name: change(good) for name, change in changes.items()}))


OBSERVING = {
    "an exception": lambda good: fail(ZeroDivisionError("oops")),
    "an exit": lambda good: sys.exit(3),
    "a cancellation": lambda good: fail(asyncio.CancelledError()),
    "nothing": lambda good: None,
    "bare scores": lambda good: good,
    "too few logits": scores(logits=lambda good: good.logits[:, :1]),
    "too many logits": scores(logits=lambda good: np.hstack([good.logits] * 2)),
    "too few rows": lambda good: Observed(Scores(*(one[1:] for one in good[:3]))),
    "too many rows": lambda good: Observed(Scores(*(np.vstack([one, one]) for one in good[:3]))),
    "complex logits": scores(logits=lambda good: good.logits * 1j),
    "a wide look": scores(look=lambda good: np.zeros((len(good.look), 33))),
    "a flat look": scores(look=lambda good: good.look[:, 0]),
    "too few cues": scores(cues=lambda good: good.cues[:, :1]),
    "a short aspect": scores(aspect_deg=lambda good: np.zeros(0)),
    "rows beyond the block": lambda good: Observed(good, np.arange(len(good.look)) + 1),
    "rows before it": lambda good: Observed(good, np.arange(len(good.look)) - 1),
    "a mask for rows": lambda good: Observed(good, np.ones(len(good.look), bool)),
    "a job for no row": lambda good: [Job(len(good.look), lambda: good)],
}
ACCEPTING = {
    "an exception in accept": lambda block: fail(KeyError("oops")),
    "a bare block": lambda block: block,
    "a shorter block": lambda block: Accepted(block.take(slice(1, None))),
    "a column that was cut afterwards": lambda block: block.columns.update(y=np.zeros(0)) or Accepted(block),
    "a short mask": lambda block: Accepted(block, [(np.zeros(len(block) + 1, bool), None)]),
    "a band that is no text": lambda block: Accepted(block, band=[3, 5]),
    "a short range": lambda block: Accepted(block, range_m=np.zeros(0)),
}
WAYS = [*OBSERVING, *ACCEPTING]


class Faulty:
    """A good row says that its track is of the first class, the more so the more rows its channel has had."""

    kind, from_echoes = "faulty", True

    def __init__(self, bundle, config):
        self.classes, self.seen = len(bundle.manifest.classes), {}

    def accept(self, block):
        return ACCEPTING.get(self.way(block), Accepted)(block)

    def observe(self, block, channel, fresh):
        logits = np.zeros((len(block), self.classes))
        for row, (number, track) in enumerate(zip(channel.tolist(), block.track)):
            self.seen[number] = [track] if fresh[row] else [*self.seen[number], track]
            logits[row, 0] = 20 + len(self.seen[number])
        good = Scores(logits, block.t[:, None], np.zeros((len(block), 2)))
        return OBSERVING.get(self.way(block), Observed)(good)

    def way(self, block):
        return WAYS[worst - 1] if (worst := int(block.columns["x"].max())) else None

    def end(self, channel):
        ENDED.extend(self.seen.pop(number, []) for number in channel.tolist())

    def example(self):
        return Block(self.kind, "", "", 0, {"x": [0]})


class Slow(Faulty):
    """It fails in its jobs."""

    slow = True

    def observe(self, block, channel, fresh):
        def work(row):
            return Faulty.observe(self, block.take(slice(row, row + 1)), channel[row : row + 1], [True]).scores

        return [Job(row, lambda row=row: work(row)) for row in range(len(block))]


class Hopeless(Faulty):
    """It fails on every row of intention, and when a channel ends."""

    frame = INTENT

    def observe(self, block, channel, fresh):
        raise RuntimeError("never")

    def end(self, channel):
        raise OSError("nor now")


class Careless(Faulty):
    """It writes into all that it is given, and would be certain of the first class only if that happened once."""

    def accept(self, block):
        block.columns["y"] *= block.meta.pop("gain", 1)
        return Accepted(block)

    def observe(self, block, channel, fresh):
        block.columns["y"] -= 1
        found = super().observe(block, channel, fresh)
        found.scores.logits[block.columns["y"] != 1] = 0
        return found

    def example(self):
        return Block(self.kind, "", "", 0, {"x": [0], "y": [0]})


class Intending(Faulty):
    """It refuses blocks with the meta `skip`, and fails on whichever rows the column `y` says."""

    frame, end = INTENT, lambda self, channel: None

    def accept(self, block):
        if "skip" in block.meta:
            raise Rejected("meta", "skipped")
        return super().accept(Block(block.kind, block.source, block.track, block.t, {"x": block.columns["y"]}))


class Blind(View):
    def add(self, block, row):
        raise ValueError("cannot see")

    def drawn(self):
        return None


BADLY_DECLARED = Declaration(Faulty, Topic("faulty"), train="no_such_module:train", view=Blind, commands={"run": 1})
NAMESAKE = Declaration(
    Faulty, Topic("faulty", columns=("aspect_deg",), meta=("rate_hz", "alt_m", "gain")), commands={"plain": print}
)
NO_COMMA = Declaration(Faulty, Topic("faulty", meta="gain"))
