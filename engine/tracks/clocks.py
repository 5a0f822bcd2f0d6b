"""Each source's clock: how far it has run, how often the source comes back to a track, and which stamps are off it.

One source's stamps are never compared with another's, so no constant offset can change a result. Time is what
has passed on whichever clock is running: the engine's `now` for all sources, and each track's for its own.
A clock depends on its source's stamps and keys alone, so every shard has the same.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from nctr.engine.kernel import inlined
from nctr.engine.limits import PROBES
from nctr.engine.tracks.state import NONE, Table

SETTLED_S = 5.0  # for which a track must have been followed to show its source's revisit time
TOLERANCE_S, TOLERANCE_REVISITS = 3.0, 2.5  # a stamp is on a clock within the longer of these
PATIENCE_REVISITS = 3.0  # a track may be missed twice
FORGETTING = 1 / 8  # of each step is taken off the longest recent one
# A clock has moved once one track has been on the new time for the first of these, or any rows for the second.
# A scan with a wrong date shows each track once, and lasts less. No one step counts for more than the third.
SAME_TRACK_S, ANY_TRACKS_S, STEP_S = 1.0, 15.0, 5.0
# How far a clock may trail the others before it is pulled up. Without slack, sources that send in bursts or stamp in
# whole seconds would take turns in pushing time ahead.
LAG_S = 2.0


def keys(kind: str, tracks: Sequence[str]) -> np.ndarray:
    """Numbers that tell a source's tracks and kinds apart, the same in every process."""
    return checksums(tracks) ^ zlib.crc32(kind.encode())


def checksums(tracks: Sequence[str]) -> np.ndarray:
    try:
        return np.fromiter(map(zlib.crc32, map(str.encode, tracks)), np.int64, len(tracks))
    except UnicodeEncodeError:
        return checksums([track.encode(errors="replace").decode() for track in tracks])


@inlined
def tolerance_s(source: np.recarray) -> float:
    return max(TOLERANCE_S, TOLERANCE_REVISITS * source.revisit_s)


@inlined
def time_to_live_s(source: np.recarray, rules: np.recarray) -> float:
    return min(max(rules.time_to_live_s, PATIENCE_REVISITS * source.revisit_s), rules.longest_wait_s)


@inlined
def patience_s(source: np.recarray, rules: np.recarray) -> float:
    """How long a silent channel is waited for. A source may be slow until it has shown otherwise."""
    return max(time_to_live_s(source, rules), 0.0 if source.is_settled else rules.first_wait_s)


@inlined
def patiences_s(sources: np.ndarray, rules: np.recarray, found: np.ndarray) -> None:
    for number in range(len(sources)):
        found[number] = patience_s(sources[number], rules)


@inlined
def advanced(at: float, step_s: float, now: float, rules: np.recarray) -> float:
    """A clock's place in a shared time, after a step. All steps that outlast any evidence are alike."""
    return max(at + min(step_s, 2 * rules.longest_wait_s), now - LAG_S)


@inlined
def longest(gap_s: float, step_s: float) -> float:
    return max(step_s, gap_s - FORGETTING * step_s)


@inlined
def _follow(source: np.recarray, probes: np.ndarray, rules: np.recarray, t: float, key: int) -> None:
    """Only a step that recurs is a revisit time, so that neither an outage nor a wild stamp is taken for one."""
    probe = probes[key % PROBES]
    step_s = t - probe.t
    if not probe.key or abs(step_s) > rules.longest_wait_s:
        probe.key, probe.t, probe.before_t, probe.gap_s, probe.span_s = key, t, -np.inf, 0.0, 0.0
    elif key == probe.key and step_s > 0:
        recurring_s = min(step_s, probe.gap_s)
        probe.before_t, probe.t, probe.gap_s = probe.t, t, longest(probe.gap_s, step_s)
        probe.revisit_s, probe.span_s = longest(probe.revisit_s, recurring_s), probe.span_s + recurring_s
        source.revisit_s = 0.0
        for number in range(PROBES):
            source.revisit_s = max(source.revisit_s, probes[number].revisit_s)
        source.is_settled |= probe.span_s >= SETTLED_S and probe.gap_s <= tolerance_s(source)
    elif key == probe.key and step_s < -TOLERANCE_S and t >= probe.before_t:  # the last stamp was the wild one
        probe.t, probe.gap_s = t, 0.0


@inlined
def _has_moved(source: np.recarray, t: float, key: int) -> bool:
    """Add a stamp to the run of those that are off the clock."""
    if source.is_doubtful and abs(t - source.from_t) <= tolerance_s(source):
        return True
    if source.off_s < 0 or t < source.off_t - tolerance_s(source):
        source.off_s, source.off_t, source.off_key, source.off_key_t = 0.0, t, key, t
        source.off_run += 1
    source.off_s += min(max(t - source.off_t, 0.0), STEP_S)
    source.off_t = max(source.off_t, t)
    if key == source.off_key:
        return t - source.off_key_t >= SAME_TRACK_S or (source.is_doubtful and source.off_s > 0)
    if t - source.off_key_t > SAME_TRACK_S + 2 * source.revisit_s:  # that track has gone
        source.off_key, source.off_key_t = key, t
    return source.off_s >= ANY_TRACKS_S


@inlined
def tick(table: Table, number: int, t: float, key: int) -> None:
    """Move a source's clock by one row's stamp."""
    source, probes, counts, rules = table.sources[number], table.probes[number], table.counts[0], table.rules[0]
    if not source.known:
        source.known, source.is_doubtful, source.t, source.high, source.at = True, True, t, t, counts.now
        source.offset_s, source.from_t = t - counts.now, t
    _follow(source, probes, rules, t, key)
    step_s, near_s = t - source.t, tolerance_s(source)
    jumps = step_s < -near_s or step_s > max(near_s, 0.0 if source.revisit_s else patience_s(source, rules))
    if jumps and not _has_moved(source, t, key):
        return
    if jumps and step_s < 0:
        _step_back(source, probes, rules, t)
    if jumps or step_s > 0:
        source.from_t, source.t, source.is_doubtful = source.t, t, step_s > near_s and not jumps
    if t > source.high:
        source.ran_s += min(t - source.high, 2 * rules.longest_wait_s)
        source.at, source.high = advanced(source.at, t - source.high, counts.now, rules), t
        counts.now = max(counts.now, source.at)
    if step_s > 0:
        source.offset_s = t - counts.now
    was_off = source.off_s >= 0
    source.off_s, channel = -1.0, source.newest if jumps else NONE
    while channel != NONE:  # those that were fed on the new time have not been silent for the jump
        state = table.channels[channel]
        if not (was_off and state.off_run == source.off_run) and state.ran_s <= source.ran_s:
            break
        state.ran_s, channel = source.ran_s, state.older


@inlined
def _step_back(source: np.recarray, probes: np.ndarray, rules: np.recarray, t: float) -> None:
    """A short step only goes over old ground again. After a long one, all that came before is over."""
    back_s = min(source.high - t, 2 * rules.longest_wait_s)
    if source.is_doubtful and back_s <= patience_s(source, rules):
        source.ran_s, source.high = source.ran_s - back_s, t
    elif back_s > rules.time_to_live_s:
        source.ran_s, source.high = source.ran_s + back_s, t
    for probe in probes:
        probe.key = 0
