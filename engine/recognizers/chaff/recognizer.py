"""What kinematics say of identity: `chaff` blooms as it drifts, and `midcourse` is where no aircraft could fly."""

import msgspec
import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Bundle
from nctr.engine.config import Config
from nctr.engine.errors import NctrError
from nctr.engine.kernel import inlined, kernel, record
from nctr.engine.masses import Scores
from nctr.engine.model import Model
from nctr.engine.recognizers import Accepted, Observed, Recognizer, declared
from nctr.engine.recognizers.chaff.match import AGES, Matcher
from nctr.engine.recognizers.chaff.surrogate import CONDITIONS, Domain, Surrogate
from nctr.engine.recognizers.kinematics import fixes as kinematics
from nctr.engine.recognizers.kinematics.fixes import distance_m
from nctr.engine.tracks.slots import grown
from nctr.engine.tree import UNKNOWN

CLASSES = ["chaff", "midcourse", UNKNOWN]  # each of the first two scores is log odds against ignorance
SPEAKS = 1.5  # the least log odds of chaff that are given as evidence; with the default settings they declare it
SURE, NEVER = 5.0, -20.0
FADED = 0.1  # an echo that falls to this share of a cloud's is no longer that cloud
NEW_LOOKS = 10  # so many rows of evidence in a run count as new, which outweighs the ignorance before them
# Even odds of midcourse: above any balloon; or above any aeroplane's ceiling, and faster than one too.
SPACE_M, CEILING_M, FASTEST_MPS = 55e3, 30e3, 1200.0
LEAST_STEP_S = 0.01  # for a speed to be derived: rows that share a stamp are not infinitely fast

_HELD = record(
    run="i8", spoke_t="f8", chaff="f8", level_m2="f8",  # a run is of rows that gave evidence
    t="f8", x="f8", y="f8", z="f8", midcourse="f8", begun="?",  # of the last row
)  # fmt: skip


class Preprocessing(msgspec.Struct, forbid_unknown_fields=True):
    """There is nothing to choose."""


class ChaffRecognizer(Recognizer):
    kind = kinematics.KIND
    from_echoes = True
    changes_arrays = False
    mixing = True
    times = "evened"
    needs = ("period_s",)
    stage = staticmethod(kinematics.stage)

    def __init__(self, bundle: Bundle, config: Config) -> None:
        self._site, self._model, self._matcher = config.site, Model.checked(bundle), Matcher(surrogate_of(bundle))
        self._held = np.zeros(0, _HELD)

    def accept(self, block: Block) -> Accepted:
        return Accepted(block)

    def observe(self, block: Block, channel: np.ndarray, fresh: np.ndarray, period_s: np.ndarray) -> Observed:
        fixes, odds = kinematics.fixes(block), np.full(len(block), NEVER)
        rows, matches, level_m2 = self._matcher.push(fixes, channel, fresh, period_s)
        if len(rows):
            odds[rows] = self._model(judged(matches))[:, 0]
        self._held = grown(self._held, channel.max(initial=0) + 1)
        logits, look = np.zeros((len(block), len(CLASSES)), np.float32), np.full((len(block), 1), -1, np.float32)
        _conclude(self._held, fixes, channel, fresh, odds, level_m2, self._matcher.span_s, logits, look)
        rows = np.flatnonzero(look >= 0)
        return Observed(Scores(logits[rows], look[rows], np.zeros((len(rows), 0), np.float32)), rows)

    def inherit(self, older: "ChaffRecognizer") -> None:
        if older._site == self._site:
            self._held = older._held
            self._matcher.inherit(older._matcher)

    def example(self) -> Block:
        steps = np.arange(1.0, 21)
        columns = dict.fromkeys(kinematics.LOCAL, steps) | {"rcs_m2": steps**2}
        return Block(self.kind, "", "", steps * self._matcher.span_s / AGES, columns)


def surrogate_of(bundle: Bundle) -> Surrogate:
    if bundle.manifest.recognizer != "chaff":
        raise NctrError(f"bundle {bundle.name} is for {bundle.manifest.recognizer}, and not for chaff")
    return Surrogate(bundle.onnx, declared(bundle, "accepts", Domain))


def judged(matches: np.ndarray) -> dict[str, np.ndarray]:
    """The model's inputs for scoring matches, which leave the surrogate's graph with no rows."""
    return {"match": matches, "conditions": np.zeros((0, len(CONDITIONS)), np.float32)}


@inlined
def _midcourse_odds(last: np.recarray, fix: np.recarray) -> float:
    """Two rows in turn must agree, so that one wild height is not enough."""
    speed_mps = np.hypot(fix.speed_mps, fix.climb_mps)
    if np.isnan(speed_mps):
        speed_mps = distance_m(fix, last) / max(abs(fix.t - last.t), LEAST_STEP_S) if last.begun else 0.0
    fast_and_high = min((fix.alt_m - CEILING_M) / 2e3, (speed_mps - FASTEST_MPS) / 150)
    odds = min(max((fix.alt_m - SPACE_M) / 3e3, fast_and_high), SURE)
    agreed = min(odds, last.midcourse) if last.begun else NEVER
    last.t, last.x, last.y, last.z, last.midcourse, last.begun = fix.t, fix.x, fix.y, fix.z, odds, True
    return agreed


@kernel
def _conclude(
    states: np.ndarray, fixes: np.ndarray, channel: np.ndarray, fresh: np.ndarray,
    odds: np.ndarray, level_m2: np.ndarray, span_s: float, logits: np.ndarray, look: np.ndarray,
) -> None:  # fmt: skip
    """A bloom is over in seconds, so its best odds are held for as long as the echo stays and drifts.

    A track that has an RCS and is neither class says so once in each `span_s`. Rows that say nothing keep their look.
    """
    for row in range(len(fixes)):
        fix, held = fixes[row], states[channel[row]]
        if fresh[row] or not held.begun:
            held.run, held.spoke_t, held.chaff, held.begun = 0, fix.t, NEVER, False
        midcourse = _midcourse_odds(held, fix)
        if level_m2[row] <= FADED * held.level_m2:
            held.chaff = NEVER
        if odds[row] >= max(SPEAKS, held.chaff):
            held.chaff, held.level_m2 = odds[row], level_m2[row]
        has_rcs = not np.isnan(fix.rcs_m2)
        logits[row, 0] = logits[row, 1] = NEVER
        if midcourse > 0:
            logits[row, 1], held.run = midcourse, held.run + 1
        elif held.chaff >= SPEAKS and has_rcs:
            logits[row, 0], held.run = min(held.chaff, SURE), held.run + 1
        elif has_rcs and (held.run or fix.t - held.spoke_t >= span_s):
            held.run = 0
        else:
            continue
        held.spoke_t, look[row] = fix.t, min(held.run, NEW_LOOKS)
