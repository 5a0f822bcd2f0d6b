"""Which label a track's beliefs allow: the most specific class that passes the threshold, with hysteresis."""

import numpy as np

from nctr.engine.config import Config
from nctr.engine.fusion.dempster import RULES
from nctr.engine.kernel import inlined, record

MAX_CONFLICT = 0.99  # from here on nothing is declared
ROUNDING = 1e-12  # a report of exactly the threshold must pass it

# A class is declared at the belief `declare`, and then kept while its belief is above `hold`.
POLICY = record(rule="i4", declare="f8", hold="f8")


def policy_of(config: Config) -> np.ndarray:
    """The settings that the kernels need, as an array of one `POLICY`."""
    settings = config.fusion
    hold = max(0.5 + ROUNDING, settings.declare_belief - settings.hysteresis)
    policy = RULES.index(settings.rule), settings.declare_belief - ROUNDING, hold
    return np.array([policy], POLICY)


@inlined
def declare(nodes: np.ndarray, belief: np.ndarray, conflict: float, held: int, policy: np.recarray) -> int:
    """The node that follows the one now `held`. Both thresholds exceed a half, so the nodes that pass form a chain."""
    if conflict >= MAX_CONFLICT:
        return 0
    while held and belief[held] <= policy.hold:
        held = nodes[held].parent
    for node in range(len(nodes) - 1, held, -1):
        if belief[node] >= policy.declare:
            return node
    return held
