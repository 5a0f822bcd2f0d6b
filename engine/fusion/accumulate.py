"""How evidence adds up in each channel, and the loop that turns each of a batch's events into a result.

A channel holds a fading mean of L = ln(q / q(root)) and a fading count n of new looks. Its ln q is
L * n / (1 + (n - 1) * correlation), which is discounted by its reliability and then faded by its age.

More looks say which class fits best. They must not turn a steady "this is unfamiliar", or "some other
fighter", into a class. So for each parent, the root included, the channel also holds the mean log odds
with which its looks pass mass on to the children, and never passes on more than those odds allow.
"""

import numpy as np

from nctr.engine.config import HALF_LIFE_S
from nctr.engine.fusion import moving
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
from nctr.engine.tracks.state import END, FAR, FINISH, NONE, RENEW

MIN_IGNORANCE = 0.001  # so that no report can rule a class out for good
# One look's log odds of passing mass on. The lower bound keeps a dropout from outweighing a good look.
LEAST_ODDS, FULL_ODDS = -3.0, 7.0
SUPPORT, RESERVE = range(2)  # a channel's two means: L, and FULL_ODDS less the log odds

# How a block's rows are to be weighed. A source's channels that are `from_echoes` are not independent.
_DISCOUNT = {"reliability": "f8", "correlation": "f8", "model": "i4", "from_echoes": "?"}
DISCOUNT = record(**_DISCOUNT)
MEMORY = record(
    t="f8", at="f8",  # of its latest look: the stamp, and its track's time
    looks="f8", progress="f8",  # the second is how much of a new look has been counted since the stored one
    half_life_s="f8", time_to_live_s="f8",
    split_t="f8", shared="f8",  # its `t` when its track was last split, and the share of its mean that is from then
    hidden="?",  # its channel is shelved
    **_DISCOUNT,
)  # fmt: skip
VERDICT = record(t="f8", now="f8", label="i4")  # t is NaN until a track has had a result
RESULT = record(
    track="i4", head="i4", row="i4", label="i4", final="?", has_evidence="?",
    t="f8", now="f8", belief="f8", plausibility="f8", conflict="f8", disagreement="f8",
)  # fmt: skip


@inlined
def _weigh(memory: np.recarray, given: np.recarray, source: np.recarray, row: np.recarray) -> None:
    """Unless a half-life is set, a slow source's evidence lasts from one visit to the next."""
    memory.reliability, memory.correlation = given.reliability * source.reliability, given.correlation
    memory.model, memory.from_echoes, memory.time_to_live_s = given.model, given.from_echoes, row.time_to_live_s
    memory.half_life_s = source.half_life_s if source.half_life_s else max(HALF_LIFE_S, row.revisit_s)
    memory.at = max(memory.at, row.at) if memory.looks > 0 else row.at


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
    is_held = memory.looks > 0 and t - memory.t <= memory.time_to_live_s
    kept = np.exp2(-max(t - memory.t, 0.0) / memory.half_life_s) if is_held else 0.0
    memory.looks, memory.t = max(1.0, kept * memory.looks + new), max(t, memory.t) if is_held else t
    # Even with nothing new, the past loses half its share in each half-life: this bounds recovery time.
    share = max(new / memory.looks, 1 - kept)
    memory.shared *= 1 - share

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
    nodes: np.ndarray, memory: np.recarray, mean: np.ndarray, now: float, work: np.ndarray, q: np.ndarray
) -> None:
    """A channel's commonalities at a time of its track's. `work` has two rows to spare."""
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
    if now > memory.at:
        kept = np.exp2((memory.at - now) / memory.half_life_s)
        for node in range(len(nodes)):
            q[node] **= kept
        scale(q, 1 / total_mass(nodes, q))


@inlined
def is_heard(memory: np.recarray, now: float) -> bool:
    return memory.looks > 0 and not memory.hidden and now - memory.at <= memory.time_to_live_s


@inlined
def _gather(
    nodes: np.ndarray, channels: np.ndarray, memories: np.ndarray, means: np.ndarray,
    channel: int, now: float, work: np.ndarray, q: np.ndarray, echoes: np.ndarray,
) -> int:  # fmt: skip
    """Put a track's independent sources in the first rows of q, and return their number."""
    count = 0
    while channel != NONE:
        memory = memories[channel]
        if is_heard(memory, now):
            commonality_at(nodes, memory, means[channel], now, work, q[count])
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
    sources: np.ndarray,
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
        if event.row < RENEW:
            moving.move(channels, memories, means, looks, event)
            continue
        verdict, result = verdicts[event.track], results[filled]
        is_final, held, stands = event.row < 0, verdict.label, True
        result.t, result.now = (event.t, event.now) if np.isnan(verdict.t) else (verdict.t, verdict.now)
        if not is_final:
            row, number = rows[event.row], event.row
            memory, stands = memories[row.channel], not row.trial
            if row.new_track:
                verdict.t, verdict.label = np.nan, 0
            if row.fresh:
                memory.looks, memory.shared, memory.split_t, memory.hidden = 0, 0, 0, False
            if row.stepped_back:
                memory.t = min(memory.t, row.t)
            if row.has_evidence:
                _weigh(memory, discounts[row.part], sources[channels[row.channel].source], row)
                channel = row.channel
                _absorb(nodes, memory, means[channel], looks[channel], row.t, mass[number], look[number], scratch)
            if not row.answered:
                continue
            # An image that comes late takes no track back in time.
            is_latest = row.action != FINISH or np.isnan(verdict.t) or row.at >= verdict.now
            result.t, result.now, held = row.t, row.at if is_latest else verdict.now, verdict.label * (row.trial != FAR)
            if is_latest and row.trial != FAR:
                verdict.t, verdict.now = row.t, row.at

        result.track, result.head, result.row, result.final = event.track, event.head, max(event.row, END), is_final
        result.has_evidence = not is_final and rows[event.row].has_evidence
        count = _gather(nodes, channels, memories, means, event.head, result.now, scratch, q, echoes)
        result.conflict = combine(nodes, q[:count], policy.rule, fused)
        result.disagreement = disagreement(nodes, q[:count])
        summarise(nodes, fused, belief, plausibility, probability[filled])
        result.label = label = declare(nodes, belief, result.conflict, held, policy)
        result.belief, result.plausibility = belief[label], plausibility[label]
        if event.row == RENEW:
            verdict.t, verdict.label = np.nan, 0
        elif stands and not is_final:
            verdict.label = label
        filled += 1
    return filled
