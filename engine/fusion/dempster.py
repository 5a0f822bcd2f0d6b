"""Dempster-Shafer combination on a class tree.

The commonality q(node) is the mass on the node and its ancestors. Since any two nodes are nested or
disjoint, Dempster's rule is Q = product of the sources' q, m(node) = Q(node) - Q(parent), normalised.
Every kernel here takes `nodes` from `ClassTree`, and costs time in line with their number.
"""

import numpy as np

from nctr.engine.kernel import inlined, kernel

RULES = ("dempster", "yager", "murphy")
DEMPSTER, YAGER, MURPHY = range(3)


@inlined
def commonality(nodes: np.ndarray, mass: np.ndarray, q: np.ndarray) -> None:
    q[0] = mass[0]
    for node in range(1, len(nodes)):
        q[node] = q[nodes[node].parent] + mass[node]


@inlined
def unfold(nodes: np.ndarray, q: np.ndarray) -> float:
    """Turn commonalities into masses in place, and return their sum."""
    total = q[0]
    for node in range(len(nodes) - 1, 0, -1):
        q[node] = max(q[node] - q[nodes[node].parent], 0.0)
        total += q[node]
    return total


@inlined
def total_mass(nodes: np.ndarray, q: np.ndarray) -> float:
    total = 0.0
    for node in range(len(nodes)):
        total += nodes[node].net * q[node]
    return total


@inlined
def scale(q: np.ndarray, factor: float) -> None:
    for node in range(len(q)):
        q[node] *= factor


@inlined
def mass_below(nodes: np.ndarray, mass: np.ndarray, below: np.ndarray) -> None:
    """For each node, the mass on all that lies under it."""
    for node in range(len(nodes)):
        below[node] = 0.0
    for node in range(len(nodes) - 1, 0, -1):
        below[nodes[node].parent] += below[node] + mass[node]


@inlined
def combine(nodes: np.ndarray, q: np.ndarray, rule: int, mass: np.ndarray) -> float:
    """Combine sources q (sources, nodes) into `mass`, and return Dempster's conflict K.

    Yager's rule gives K to the root. Murphy's combines the mean source with itself. Where Dempster's is
    undefined, at K = 1, the result is total ignorance.
    """
    sources = len(q)
    for node in range(len(nodes)):
        mass[node] = 1.0
    for source in range(sources):
        for node in range(len(nodes)):
            mass[node] *= q[source, node]
    total = unfold(nodes, mass)
    conflict = min(max(1 - total, 0.0), 1.0) if sources > 1 else 0.0
    if rule == MURPHY and sources > 1:
        for node in range(len(nodes)):
            mean = 0.0
            for source in range(sources):
                mean += q[source, node] / sources
            mass[node] = mean**sources
        total = unfold(nodes, mass)
    if rule == YAGER or total <= 0:
        mass[0] += conflict
    else:
        scale(mass, 1 / total)
    return conflict


@inlined
def disagreement(nodes: np.ndarray, q: np.ndarray) -> float:
    """The largest K(a, b) - (K(a, a) + K(b, b)) / 2 over pairs: conflict beyond each source's own doubt."""
    worst = 0.0
    for a in range(len(q)):
        for b in range(a):
            excess = 0.0
            for node in range(len(nodes)):
                excess += nodes[node].net * (q[a, node] - q[b, node]) ** 2
            worst = max(worst, excess / 2)
    return min(worst, 1.0)


@inlined
def summarise(
    nodes: np.ndarray, mass: np.ndarray, belief: np.ndarray, plausibility: np.ndarray, pignistic: np.ndarray
) -> None:
    """Belief and plausibility of every node, and the pignistic probability of every leaf."""
    plausibility[0] = mass[0] * nodes[0].per_leaf  # for now, what each leaf gets from here and above
    belief[0] = mass[0]
    for node in range(1, len(nodes)):
        belief[node] = mass[node]
        plausibility[node] = plausibility[nodes[node].parent] + mass[node] * nodes[node].per_leaf
        if nodes[node].column >= 0:
            pignistic[nodes[node].column] = plausibility[node]
    commonality(nodes, mass, plausibility)
    for node in range(len(nodes) - 1, 0, -1):
        belief[nodes[node].parent] += belief[node]
        plausibility[node] = min(plausibility[node] - mass[node] + belief[node], 1.0)
        belief[node] = min(belief[node], plausibility[node])
    belief[0] = plausibility[0] = 1.0


@kernel
def combine_masses(nodes: np.ndarray, masses: np.ndarray, rule: int) -> tuple[np.ndarray, np.ndarray]:
    """Combine masses (cases, sources, nodes) as given, with no floor or fading. Returns masses and K."""
    cases, sources, width = masses.shape
    combined, conflict, q = np.empty((cases, width)), np.empty(cases), np.empty((sources, width))
    for case in range(cases):
        for source in range(sources):
            commonality(nodes, masses[case, source], q[source])
        conflict[case] = combine(nodes, q, rule, combined[case])
    return combined, conflict
