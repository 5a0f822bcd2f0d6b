"""The kernel that admits rows: which of them are in time, which channel each has, and where each track ends.

It runs before any model does, row by row, so that nothing depends on where a batch is cut.
"""

import numpy as np

from nctr.engine.kernel import inlined, outlined
from nctr.engine.tracks import clocks, leaps, lives, stamps
from nctr.engine.tracks.state import (
    CLOSE,
    CROWDED,
    DUPLICATE,
    FINISH,
    LATE,
    NEAR,
    NO_TRIAL,
    NONE,
    OBSERVE,
    ORPHANED,
    PROCESSED,
    SKIP,
    SKIPPED,
    Table,
    activate,
    find,
    lift,
    note,
    open_channel,
    resolved,
    room,
    unqueue,
)


@outlined
def admit(table: Table, rows: np.ndarray, sequence: np.ndarray) -> None:
    """Give each row an outcome and a channel, and list the events."""
    for number in sequence:
        row = rows[number]
        row.outcome = SKIPPED if row.action == SKIP else PROCESSED
        if row.source != NONE and abs(row.t) < np.inf:
            clocks.tick(table, row.source, row.t, row.key)
            lives.expire_silent(table, row.source)
        if row.action == CLOSE and not lift(table, row.track):
            if table.tracks[row.track].live:
                lives.end(table, row.track)
            else:
                lives.lapse(table, row.track)
        elif row.action in (OBSERVE, FINISH):
            row.outcome = _observe(table, row) if row.action == OBSERVE else _finish(table, row)
            if row.outcome == PROCESSED:
                note(table, number, row.track, NONE, NONE)


@inlined
def _finish(table: Table, row: np.recarray) -> int:
    """Slow work joins the channel that held its stamp, if that still does."""
    row.track = resolved(table, row.track)
    channel = find(table, row.track, row.stream, False)
    if channel != NONE and table.channels[channel].trial and not _spans(table.channels[channel], row.t):
        channel = leaps.twin_of(table, channel)
    if channel == NONE or not _spans(table.channels[channel], row.t):
        return ORPHANED
    state = table.channels[channel]
    row.channel, row.home, row.trial = channel, channel, state.trial if state.trial != NEAR else NO_TRIAL
    row.at = state.heard - (state.t - row.t)
    _weigh(table, row, state)
    return PROCESSED


@inlined
def _spans(state: np.recarray, t: float) -> bool:
    return state.first_t <= t <= state.t


@inlined
def _weigh(table: Table, row: np.recarray, state: np.recarray) -> None:
    source = table.sources[state.source]
    row.revisit_s = min(source.revisit_s, state.gap_s)
    row.time_to_live_s = clocks.time_to_live_s(source, table.rules[0])


@inlined
def _observe(table: Table, row: np.recarray) -> int:
    given = row.track
    row.track = resolved(table, given)
    channel = find(table, row.track, row.stream, False)
    if channel != NONE:
        state = table.channels[channel]
        if row.t <= max(state.t, state.from_t) and stamps.is_repeat(table.seen, _identity(table, row)):
            return DUPLICATE
        if state.trial or not 0 <= row.t - state.t <= min(clocks.TOLERANCE_S, table.rules[0].time_to_live_s):
            channel = _place(table, row, channel)
            if channel == NONE:
                return LATE
            if not table.tracks[row.track].live:  # and any alias has ended with it
                row.track, channel = given, NONE
    elif table.tracks[row.track].live and room(table, row.track, False) == (False, NONE):
        return CROWDED
    row.new_track = lives.feed(table, row.track)
    if channel == NONE:
        channel, row.fresh = open_channel(table, row.track, False), True
    _take(table, row, channel)
    stamps.remember(table.seen, _identity(table, row))
    return PROCESSED


@inlined
def _identity(table: Table, row: np.recarray) -> np.uint64:
    return stamps.identity(row, table.tracks[row.track].life)


@outlined
def _place(table: Table, row: np.recarray, channel: int) -> int:
    """The channel for a row that does not simply follow the last, or NONE if it is too late."""
    t, source, rules, state = row.t, table.sources[row.source], table.rules[0], table.channels[channel]
    near_s, patience_s = clocks.tolerance_s(source), clocks.patience_s(source, rules)
    is_vouched = t <= source.t + near_s
    if state.trial:
        step_s, since_s = t - state.t, t - state.from_t
        leaps_again = abs(step_s) > near_s and not (is_vouched and step_s > 0) and state.stamps < 2
        if since_s >= -near_s and (abs(since_s) < abs(step_s) or step_s < -near_s or leaps_again):
            channel = leaps.go_back(table, channel)
        elif step_s > 0:
            if state.trial == NEAR and state.stamps < 2:
                channel = leaps.go_on(table, channel)
            if is_vouched or step_s > near_s:
                leaps.confirm(table, channel)
        state = table.channels[channel]

    step_s = t - state.t
    is_far = step_s > patience_s or step_s < -max(rules.time_to_live_s, near_s)
    if step_s < -near_s:
        if abs(t - source.t) <= near_s < state.t - source.t:  # it is the channel's time that is off the clock
            channel = leaps.settle(table, channel)
            row.stepped_back = table.channels[channel].cold = True
            is_far &= t < table.channels[channel].from_t - near_s  # unless its last step was the wild one
        elif is_far and state.stamps < 2 and not state.trial:  # one stamp against another
            return _leap(table, row, channel, True)
        else:
            return NONE
    elif step_s > near_s and not is_vouched:
        return _leap(table, row, channel, is_far)
    if is_far:
        lives.expire(table, channel)
        row.fresh = True
    return channel


@inlined
def _leap(table: Table, row: np.recarray, channel: int, is_far: bool) -> int:
    row.fresh = is_far
    return leaps.leap(table, channel, row.t, is_far)


@inlined
def _take(table: Table, row: np.recarray, channel: int) -> None:
    """Bring the channel and its track up to the row."""
    t, counts, source = row.t, table.counts[0], table.sources[row.source]
    state, track = table.channels[channel], table.tracks[row.track]
    unqueue(table, channel)
    state.stream, state.source, state.fed = row.stream, row.source, counts.rows
    state.ran_s, state.off_run = source.ran_s, source.off_run * (source.off_s >= 0)
    activate(table, channel, source.newest)
    if row.fresh and not state.trial:  # it has no step of its own to say how much time has passed
        state.at = track.now + counts.now - track.seen
        state.first_t, state.t, state.stamps, state.gap_s, state.cold = t, t, 1, source.revisit_s, True
    if row.stepped_back:
        state.t = t
    step_s = t - state.t
    if step_s > 0:
        state.t, state.stamps, state.gap_s = t, state.stamps + 1, clocks.longest(state.gap_s, step_s)
        state.gap_s = min(state.gap_s, table.rules[0].longest_wait_s)
    leader = table.channels[_leader(table, channel, -np.inf if row.fresh else state.t - max(step_s, 0.0))]
    since_s = max(step_s, 0.0) if leader.stream == state.stream else state.t - leader.t
    state.at = clocks.advanced(leader.at, max(since_s, 0.0), track.now, table.rules[0]) + min(since_s, 0.0)
    row.at = state.heard = track.now = max(track.now, state.at)
    track.t, track.seen, state.first_t = t, counts.now, min(state.first_t, t)
    if not state.trial and (step_s > 0 or state.cold):
        state.from_t = state.t - step_s if step_s > clocks.TOLERANCE_S else state.t

    stamps.even(table.paces[channel], row, step_s, state.cold)
    if row.fresh or row.stepped_back:
        state.range_m = 0.0
    if state.range_m <= 0 or row.evened_t > state.range_t:
        if row.range_m > 0 and state.range_m > 0:
            track.range_rate_mps = (row.range_m - state.range_m) / (row.evened_t - state.range_t)
        state.range_m, state.range_t = row.range_m, row.evened_t
    row.range_rate_mps = track.range_rate_mps

    is_first_leap = state.trial == NEAR and state.stamps < 2
    row.channel, row.home = channel, leaps.twin_of(table, channel) if is_first_leap else channel
    row.began, row.home_began = _warmed(state, counts.rows), _warmed(table.channels[row.home], counts.rows)
    row.trial = state.trial if state.trial != NEAR or is_first_leap else NO_TRIAL
    _weigh(table, row, state)


@inlined
def _leader(table: Table, channel: int, latest_t: float) -> int:
    """A source's channels share its clock, so the one that has gone furthest says how much time has passed."""
    state, rules = table.channels[channel], table.rules[0]
    other = NONE if state.trial else table.tracks[state.track].head
    while other != NONE:
        one = table.channels[other]
        is_kin = one.source == state.source and one.stream != state.stream and one.active and not one.trial
        if is_kin and one.t > latest_t and abs(one.t - state.t) <= rules.time_to_live_s:
            channel, latest_t = other, one.t
        other = one.next
    return channel


@inlined
def _warmed(state: np.recarray, rows: int) -> int:
    if state.cold:
        state.began, state.cold = rows, False
    return state.began
