"""How evidence adds up in each channel, and the loop that turns each of a batch's events into a result.

A channel holds a fading mean of L = ln(q / q(root)) and a fading count n of new looks. Its ln q is
L * n / (1 + (n - 1) * correlation), which is discounted by its reliability and then faded by its age.

More looks say which class fits best. They must not turn a steady "this is unfamiliar", or "some other
fighter", into a class. So for each parent, the root included, the channel also holds the mean log odds
with which its looks pass mass on to the children, and never passes on more than those odds allow.
"""

import numpy as np

from nctr.engine.fusion.decide import declare
from nctr.engine.fusion.dempster import (
    combine,
    commonality,
    disagreement,
    mass_below,
    scale,
    summarise,
    total_mass,
    unfold,
)
from nctr.engine.kernel import inlined, record
from nctr.engine.tracks.admission import FINISH, NONE

MIN_IGNORANCE = 0.001  # so that no report can rule a class out for good
# One look's log odds of passing mass on. The lower bound keeps a dropout from outweighing a good look.
LEAST_ODDS, FULL_ODDS = -3.0, 7.0
SUPPORT, RESERVE = range(2)  # a channel's two means: L, and FULL_ODDS less the log odds

# How a block's rows are to be weighed. A source's channels that are `from_echoes` are not independent.
_DISCOUNT = {"reliability": "f8", "correlation": "f8", "half_life_s": "f8", "model": "i4", "from_echoes": "?"}
DISCOUNT = record(**_DISCOUNT)
# progress: how much of a new look has been counted since the stored one.
MEMORY = record(t="f8", looks="f8", progress="f8", **_DISCOUNT)
VERDICT = record(t="f8", label="i4")  # t is NaN until a track has had evidence
RESULT = record(
    track="i4", head="i4", row="i4", label="i4", final="?", has_evidence="?",
    t="f8", belief="f8", plausibility="f8", conflict="f8", disagreement="f8",
)  # fmt: skip


@inlined
def _absorb(
    nodes: np.ndarray, memory: np.recarray, mean: np.ndarray, stored: np.ndarray,
    t: float, mass: np.ndarray, look: np.ndarray, work: np.ndarray,
) -> None:  # fmt: skip
    """Add one look to a channel."""
    distance = np.float32(0)
    for feature in range(len(look)):
        distance += (look[feature] - stored[feature]) ** 2
    # Change is measured from the last wholly new look, so its total does not depend on the rate of rows.
    if memory.looks > 0 and distance < 1:
        new = max(distance - memory.progress, 0.0)
        memory.progress += new
    else:
        new, memory.progress = 1.0, 0.0
        for feature in range(len(look)):
            stored[feature] = look[feature]
    kept = np.exp2(-max(t - memory.t, 0.0) / memory.half_life_s) if memory.looks > 0 else 0.0
    memory.looks = max(1.0, kept * memory.looks + new)
    memory.t = t
    # Even with nothing new, the past loses half its share in each half-life: this bounds recovery time.
    share = max(new / memory.looks, 1 - kept)

    q, below = work[0], work[1]
    ignorance = min(max(mass[0], MIN_IGNORANCE), 1.0)
    gain = (1 - ignorance) / ignorance / max(1 - mass[0], 1e-300)
    commonality(nodes, mass, q)
    mass_below(nodes, mass, below)
    for node in range(len(nodes)):
        if node and mass[node] > 0:
            q[node] = np.log(1 + (q[node] - mass[0]) * gain)
        else:
            q[node] = q[nodes[node].parent] if node else 0.0
        reserve = 0.0
        if nodes[node].column < 0 and mass[node] > 0:
            reserve = FULL_ODDS - min(max(np.log(below[node] / mass[node] + 1e-300), LEAST_ODDS), FULL_ODDS)
        mean[SUPPORT, node] = (1 - share) * mean[SUPPORT, node] + share * q[node]
        mean[RESERVE, node] = (1 - share) * mean[RESERVE, node] + share * reserve


@inlined
def commonality_at(
    nodes: np.ndarray, memory: np.recarray, mean: np.ndarray, t: float, work: np.ndarray, q: np.ndarray
) -> None:
    """A channel's commonalities at time t. `work` has two rows to spare."""
    looks = memory.looks / (1 + (memory.looks - 1) * memory.correlation)
    support, below, passed = mean[SUPPORT], work[0], work[1]
    top = 0.0
    for node in range(len(nodes)):
        top = max(top, support[node])
    for node in range(len(nodes)):
        parent = nodes[node].parent
        q[node] = q[parent] if node and support[node] == support[parent] else np.exp(looks * (support[node] - top))
    total = unfold(nodes, q)
    mass_below(nodes, q, below)
    for node in range(len(nodes)):
        arriving = passed[nodes[node].parent] if node else 1 / total
        passed[node] = 1.0 if node else memory.reliability
        if mean[RESERVE, node] > 0 and below[node] > 0:
            allowed = (1 + np.exp(-FULL_ODDS)) / (1 + np.exp(mean[RESERVE, node] - FULL_ODDS))
            passed[node] *= min(1.0, allowed * (q[node] + below[node]) / below[node])
        q[node] = arriving * (q[node] + (1 - passed[node]) * below[node]) + (q[nodes[node].parent] if node else 0.0)
        passed[node] *= arriving
    if t > memory.t:
        kept = np.exp2((memory.t - t) / memory.half_life_s)
        for node in range(len(nodes)):
            q[node] **= kept
        scale(q, 1 / total_mass(nodes, q))


@inlined
def is_heard(memory: np.recarray, t: float, time_to_live_s: float) -> bool:
    return memory.looks > 0 and abs(t - memory.t) <= time_to_live_s


@inlined
def _gather(
    nodes: np.ndarray, channels: np.ndarray, memories: np.ndarray, means: np.ndarray,
    channel: int, t: float, time_to_live_s: float, work: np.ndarray, q: np.ndarray, echoes: np.ndarray,
) -> int:  # fmt: skip
    """Put a track's independent sources in the first rows of q, and return their number."""
    count = 0
    while channel != NONE:
        memory = memories[channel]
        if is_heard(memory, t, time_to_live_s):
            commonality_at(nodes, memory, means[channel], t, work, q[count])
            echoes[count], twin = channels[channel].source if memory.from_echoes else NONE, 0
            while twin < count and (not memory.from_echoes or echoes[twin] != echoes[count]):
                twin += 1
            if twin == count:
                count += 1
            else:  # the same echoes twice: each class keeps the stronger support, and nothing adds up
                ratio = q[twin, 0] / q[count, 0]
                for node in range(len(nodes)):
                    q[twin, node] = max(q[twin, node], q[count, node] * ratio)
                scale(q[twin], 1 / total_mass(nodes, q[twin]))
        channel = channels[channel].next
    return count


@inlined
def fuse(
    nodes: np.ndarray,
    policies: np.ndarray,
    channels: np.ndarray,
    memories: np.ndarray,
    means: np.ndarray,
    looks: np.ndarray,
    verdicts: np.ndarray,
    events: np.ndarray,
    rows: np.ndarray,
    discounts: np.ndarray,
    mass: np.ndarray,
    look: np.ndarray,
    scratch: np.ndarray,
    echoes: np.ndarray,
    results: np.ndarray,
    probability: np.ndarray,
) -> int:
    """Apply the events in order. Returns how many rows of `results` and `probability` were filled.

    From `channels` to `looks` the arrays are indexed by channel, and `verdicts` by track. `rows`, `mass` and `look`
    have an entry for each of the batch's rows, and `discounts` for each block. `scratch` and `echoes` are work space.
    """
    policy, filled = policies[0], 0
    fused, belief, plausibility, q = scratch[0], scratch[1], scratch[2], scratch[3:]
    for event in events:
        verdict = verdicts[event.track]
        if event.row != NONE:
            row = rows[event.row]
            memory = memories[row.channel]
            if row.new_track:
                verdict.t, verdict.label = np.nan, 0
            if row.fresh:
                memory.looks = 0
            if row.has_evidence:
                given = discounts[row.part]
                memory.reliability, memory.correlation = given.reliability, given.correlation
                memory.half_life_s, memory.model, memory.from_echoes = given.half_life_s, given.model, given.from_echoes
                channel, number = row.channel, event.row
                _absorb(nodes, memory, means[channel], looks[channel], row.t, mass[number], look[number], scratch)
            if not row.answered:
                continue
            if row.action != FINISH or not verdict.t > row.t:  # an image that comes late takes no track back in time
                verdict.t = row.t

        result = results[filled]
        result.track, result.head, result.row, result.final = (
            event.track,
            event.head,
            event.row,
            event.row == NONE,
        )
        result.has_evidence = event.row != NONE and rows[event.row].has_evidence
        result.t = event.t if np.isnan(verdict.t) else verdict.t
        count = _gather(
            nodes, channels, memories, means, event.head, result.t, policy.time_to_live_s, scratch, q, echoes
        )
        if event.row != NONE:
            result.t = rows[event.row].t
        result.conflict = combine(nodes, q[:count], policy.rule, fused)
        result.disagreement = disagreement(nodes, q[:count])
        summarise(nodes, fused, belief, plausibility, probability[filled])
        verdict.label = declare(nodes, belief, result.conflict, verdict.label, policy)
        result.label = verdict.label
        result.belief, result.plausibility = belief[verdict.label], plausibility[verdict.label]
        filled += 1
    return filled
