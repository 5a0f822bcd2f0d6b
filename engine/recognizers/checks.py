"""What a recognizer returns, checked against the rows that it was given. Kernels would read past a short array."""

from typing import Any

import numpy as np

from nctr.engine.block import Block
from nctr.engine.bundle import Manifest
from nctr.engine.errors import NctrError, Rejected
from nctr.engine.limits import CONTENT, MAX_NAME
from nctr.engine.masses import OWN_CUES, Scores
from nctr.engine.recognizers import Accepted, Job, Observed


class BadResult(NctrError):
    """A recognizer has returned what its interface does not allow."""


def accepted(found: Any, rows: int) -> Accepted:
    if not (isinstance(found, Accepted) and isinstance(found.block, Block)):
        raise BadResult(f"accept must return Accepted with a Block, and returned {type(found).__name__}")
    block = found.block
    if not (isinstance(block.track, list) and len(block.track) == rows and isinstance(block.meta, dict)):
        raise BadResult(f"accept was given {rows} rows, and must return a block with as many")
    for name, column in (("t", block.t), *block.columns.items()):  # they may have been set since it was made
        if not (isinstance(column, np.ndarray) and column.shape[:1] == (rows,)):
            raise BadResult(f"{name} must be an array with an entry for each of {rows} rows")
    if not (isinstance(found.band, str) and len(found.band) <= MAX_NAME and found.band.isprintable()):
        raise BadResult(f"a band is printable text of up to {MAX_NAME} characters")
    faults = []
    for mask, error in found.faults:
        faults.append((_array("a mask of faults", mask, "b", 1, rows), error))
        if not isinstance(error, Rejected):
            raise BadResult("the cause of a fault must be Rejected")
    range_m = None if found.range_m is None else _array("range_m", found.range_m, "fiu", 1, rows)
    return Accepted(block, faults, found.band, range_m)


def observed(found: Any, rows: int, manifest: Manifest) -> list[Observed | Job]:
    if isinstance(found, Observed):
        chosen = None if found.rows is None else _rising(found.rows, rows)
        return [Observed(scores(found.scores, rows if chosen is None else len(chosen), manifest), chosen)]
    if not (isinstance(found, list) and all(isinstance(job, Job) for job in found)):
        raise BadResult(f"observe must return Observed or a list of Job, and returned {type(found).__name__}")
    chosen = _rising([job.row for job in found], rows) if found else np.zeros(0, int)
    return [Job(row, job.run, max(0, int(job.bytes))) for row, job in zip(chosen.tolist(), found)]


def job_scores(found: Any, manifest: Manifest) -> Scores:
    """A job gives one row, or none."""
    return scores(found, min(1, len(found.logits)) if isinstance(found, Scores) else 1, manifest)


def scores(found: Any, rows: int, manifest: Manifest) -> Scores:
    if not isinstance(found, Scores):
        raise BadResult(f"Scores were expected, and not {type(found).__name__}")
    logits = _array("logits", found.logits, "fiu", 2, rows, len(manifest.classes))
    look, cues = _array("look", found.look, "fiub", 2, rows), _array("cues", found.cues, "fiub", 2, rows)
    if look.shape[1] > CONTENT:
        raise BadResult(f"a look has {look.shape[1]} numbers, and at most {CONTENT} are allowed")
    if rows and cues.shape[1] < (weighed := len(manifest.calibration.novelty_weights) - OWN_CUES):
        raise BadResult(f"there are {cues.shape[1]} cues, and the bundle's calibration weighs {weighed}")
    aspect_deg = None if found.aspect_deg is None else _array("aspect_deg", found.aspect_deg, "fiu", 1, rows)
    return Scores(np.array(logits, np.float32, order="C"), look, cues, aspect_deg)


def _rising(value: Any, rows: int) -> np.ndarray:
    chosen = _array("the rows", value, "iu" if np.size(value) else "fiu", 1).astype(np.intp, copy=False)
    if len(chosen) and not (chosen[0] >= 0 and chosen[-1] < rows and (chosen[1:] > chosen[:-1]).all()):
        raise BadResult(f"the rows must be rising numbers from 0 to {rows - 1}")
    return chosen


def _array(name: str, value: Any, kinds: str, axes: int, *leading: int) -> np.ndarray:
    """It must have so many axes, and the first of them these lengths."""
    array = np.asarray(value)
    if array.dtype.kind not in kinds:
        raise BadResult(f"{name} cannot be {array.dtype}")
    if array.ndim != axes or array.shape[: len(leading)] != leading:
        wanted = str(leading + (...,) * (axes - len(leading))).replace("Ellipsis", "any")
        raise BadResult(f"the shape of {name} is {array.shape}, not {wanted}")
    return array
