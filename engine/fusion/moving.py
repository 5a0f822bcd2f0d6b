"""Evidence that moves from one channel to another: when a time leaps, and when tracks merge.

Two channels of one source that merge may hold the same echoes, so their looks never add up. Their means are weighed
by their looks, and what both have had since their track was split is weighed once.
"""

import numpy as np

from nctr.engine.kernel import inlined, outlined
from nctr.engine.tracks.state import CLEAR, INHERIT, JOIN, NONE, SWAP


@outlined
def move(channels: np.ndarray, memories: np.ndarray, means: np.ndarray, looks: np.ndarray, event: np.recarray) -> None:
    channel, twin = event.channel, event.twin
    if event.row == JOIN:
        memories[twin].at += event.now
        if twin != channel and memories[twin].looks > 0:
            _merge(memories, means, looks, channel, twin)
        return
    if event.row == INHERIT:
        _copy(memories, means, looks, channel, twin)
    elif event.row == SWAP:
        spare = len(memories) - 1  # no channel's
        _copy(memories, means, looks, spare, channel)
        _copy(memories, means, looks, channel, twin)
        _copy(memories, means, looks, twin, spare)
    elif event.row == CLEAR:
        other = event.head
        while other != NONE:
            memories[other].looks *= other == channel
            other = channels[other].next
    memories[channel].hidden, memories[twin].hidden = False, True


@inlined
def _copy(memories: np.ndarray, means: np.ndarray, looks: np.ndarray, channel: int, twin: int) -> None:
    memories[channel] = memories[twin]
    _mix(means, channel, twin, 1.0)
    for feature in range(looks.shape[1]):
        looks[channel, feature] = looks[twin, feature]


@inlined
def _mix(means: np.ndarray, channel: int, twin: int, share: float) -> None:
    for mean in range(means.shape[1]):
        for node in range(means.shape[2]):
            means[channel, mean, node] = (1 - share) * means[channel, mean, node] + share * means[twin, mean, node]


@inlined
def _merge(memories: np.ndarray, means: np.ndarray, looks: np.ndarray, channel: int, twin: int) -> None:
    if memories[channel].looks == 0 or memories[twin].at > memories[channel].at:  # the newer is mixed into
        newer, older = twin, channel
    else:
        newer, older = channel, twin
    new, old = memories[newer], memories[older]
    if old.looks > 0:
        new_looks, old_looks = new.looks, old.looks * np.exp2((old.at - new.at) / old.half_life_s)
        new.looks = max(new_looks, old_looks)
        if new.split_t == old.split_t and min(new.shared, old.shared) > 0:
            if old_looks * (1 - old.shared) <= new_looks * (1 - new.shared):
                old_looks *= 1 - old.shared
            else:
                new_looks *= 1 - new.shared
        share = old_looks / (old_looks + new_looks)
        _mix(means, newer, older, share)
        new.shared = (1 - share) * new.shared + share * old.shared * (new.split_t == old.split_t)
    if newer == twin:
        _copy(memories, means, looks, channel, twin)
