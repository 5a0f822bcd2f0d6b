"""The `evidence/` topic: another system's verdicts, taken as masses on the class tree."""

from collections.abc import Sequence

import msgspec
import numpy as np

from nctr.engine.block import Block
from nctr.engine.errors import Rejected, suggest
from nctr.engine.limits import CONTENT, LOOK
from nctr.engine.masses import Evidence
from nctr.engine.recognizers import Accepted, not_finite
from nctr.engine.tree import ClassTree

ROUNDING = 1e-3  # how far above 1 a row of masses may add up, as when it was printed to a few decimals
NEW_VERDICT = 0.5  # the change in mass that makes a wholly new one


class EvidenceMeta(msgspec.Struct):
    classes: list[str]


def accept(block: Block, classes: Sequence[str], tree: ClassTree) -> Accepted:
    mass = block.column("mass")
    for name in classes:
        if name not in tree.index:
            hint = suggest(name, tree.names)
            raise Rejected("class", f"class {name!r:.60} is in no model and not under [classes]; {hint}")
    if len(set(classes)) < len(classes):
        raise Rejected("class", "a class is named twice")
    if mass.ndim == 1:
        mass = mass[:, None]
    if mass.shape[1:] != (len(classes),) or mass.dtype.kind == "c":
        raise Rejected("shape", f"mass has shape {mass.shape}; expected {len(classes)} real numbers a row")
    mass = mass.astype(np.float64)
    block = block.with_rows(block.track, block.t, {"mass": mass}, {"classes": classes})
    with np.errstate(all="ignore"):
        wrong = (mass < 0).any(axis=1) | (mass.sum(axis=1) > 1 + ROUNDING)
    fault = Rejected("mass", "masses must not be negative, and must add up to at most 1")
    return Accepted(block, [*not_finite(block), (wrong, fault)])


def evidence(block: Block, tree: ClassTree) -> Evidence:
    """Masses on all of the tree's nodes; what the rows leave of 1 is ignorance."""
    given = block.columns["mass"]
    mass = np.zeros((len(block), len(tree)))
    mass[:, [tree.index[name] for name in block.meta["classes"]]] = given / np.maximum(given.sum(axis=1), 1)[:, None]
    mass[:, 0] = np.maximum(1 - mass[:, 1:].sum(axis=1), 0)
    if "look" in block.columns:  # finished slow work brings its own
        return Evidence(mass, block.columns["look"])
    look = np.zeros((len(block), LOOK), np.float32)
    for start in range(0, len(tree), CONTENT):
        part = mass[:, start : start + CONTENT]
        look[:, : part.shape[1]] += part / NEW_VERDICT
    return Evidence(mass, look)
