"""Intention: what an aircraft is doing with respect to the site, from the last minute of its track."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import Rejected
from nctr.engine.masses import Scores
from nctr.engine.model import Model
from nctr.engine.recognizers import INTENT, Accepted, Identity, Observed, Recognizer, declared
from nctr.engine.recognizers.intent.features import FEATURES, FRAMES, TYPES, Windows
from nctr.engine.recognizers.kinematics import fixes as kinematics
from nctr.engine.tree import ClassTree

WITHOUT_INTENTION = ("midcourse", "chaff")
CHUNK_ROWS = 2048  # whose windows are in memory at once


class Accepts(msgspec.Struct, forbid_unknown_fields=True):
    """Any `kinematics/` row."""


class Preprocessing(msgspec.Struct, forbid_unknown_fields=True):
    frame_s: Annotated[float, Meta(gt=0)] = 5.0


class IntentRecognizer(Recognizer):
    kind = kinematics.KIND
    frame = INTENT
    from_echoes = False
    changes_arrays = False
    mixing = True
    times = "stamped"  # a position belongs to its stamp
    needs = ("identity",)
    stage = staticmethod(kinematics.stage)

    def __init__(self, bundle: Bundle, config: Config) -> None:
        self._site, self._model, self._classes = config.site, Model.checked(bundle), len(bundle.manifest.classes)
        self._windows = Windows(declared(bundle, "preprocessing", Preprocessing).frame_s)
        self._supports: tuple[ClassTree, np.ndarray] | None = None

    def accept(self, block: Block) -> Accepted:
        require_site(block)
        return Accepted(block)

    def observe(self, block: Block, channel: np.ndarray, fresh: np.ndarray, identity: Identity) -> Observed:
        fixes, support = kinematics.fixes(block), self._support(identity)
        types, no_aircraft = support[:, : len(TYPES)].copy(), support[:, len(TYPES) :].sum(axis=1) > 0.5
        found, parts = [], []
        for start in range(0, len(block), CHUNK_ROWS):
            some = slice(start, start + CHUNK_ROWS)
            rows, windows, frames = self._windows.push(fixes[some], types[some], channel[some], fresh[some])
            logits = self._model({"x": windows}) if len(rows) else np.zeros((0, self._classes), np.float32)
            logits[no_aircraft[some][rows]] = np.nan
            found.append(start + rows)
            parts.append(scores(logits, frames))
        return Observed(Scores.concatenate(parts), np.concatenate(found))

    def _support(self, identity: Identity) -> np.ndarray:
        """How far the fused identity has moved from ignorance, 0, to certainty, 1, of each class that matters here."""
        tree = identity.tree
        if self._supports is None or self._supports[0] is not tree:
            self._supports = tree, tree.leaves_under([*TYPES, *WITHOUT_INTENTION])
        under = self._supports[1]
        prior = under.mean(axis=1)
        probability = np.stack([identity.probability[:, leaves].sum(axis=1) for leaves in under], axis=1)
        return np.clip((probability - prior) / np.maximum(1 - prior, 1e-3), 0, 1).round(6)

    def inherit(self, older: "IntentRecognizer") -> None:
        if (older._windows.frame_s, older._site) == (self._windows.frame_s, self._site):
            self._windows = older._windows

    def example(self) -> Block:
        t = np.arange(2) * min(self._windows.frame_s, 1e4)
        return Block(self.kind, "", "", t, dict.fromkeys(kinematics.LOCAL, t))


def require_site(located: Block) -> None:
    if not located.meta["is_from_site"]:
        raise Rejected("no_site", "intention is off, since latitudes and longitudes need a site: give --site LAT,LON")


def scores(logits: np.ndarray, frames: np.ndarray) -> Scores:
    """A window is a wholly new look once all its frames are new."""
    return Scores(logits, (frames / FRAMES)[:, None], np.zeros((len(logits), 0), np.float32))


def reference_window() -> dict[str, np.ndarray]:
    """A reference row for a bundle, which gives away nothing of the data that it was trained on."""
    return {"x": np.linspace(-1, 1, FRAMES * len(FEATURES), dtype=np.float32).reshape(1, FRAMES, -1)}
