"""Splits by track. Neighbouring rows are alike, so a split by row would test on what was trained on."""

import numpy as np

from nctr.engine.errors import NctrError


def folds_by_track(
    track: list[str],
    label: np.ndarray,
    folds: int,
    rng: np.random.Generator,
    aspect_deg: np.ndarray | None = None,
) -> np.ndarray:
    """A fold number for each row. A track stays whole, and each class is dealt evenly over the folds.

    With `aspect_deg`, tracks are dealt in order of aspect, so that all classes leave out the same sectors.
    A class with a single track can be held out only in part, so that track is cut into consecutive runs.
    """
    _, first, of_row = np.unique(track, return_index=True, return_inverse=True)
    fold, dealt = np.empty(len(first), int), 0
    for name in np.unique(label[first]):
        tracks = rng.permutation(np.flatnonzero(label[first] == name))
        if aspect_deg is not None:
            tracks = tracks[np.argsort(aspect_deg[first[tracks]], kind="stable")]
        fold[tracks] = (dealt + np.arange(len(tracks))) % folds
        dealt += len(tracks) if aspect_deg is None else 0
    fold = fold[of_row]
    for name in np.unique(label):
        rows = np.flatnonzero(label == name)
        if len(rows) < 2:
            raise NctrError(f"class {str(name)!r} has one row, and needs at least two")
        if np.ptp(fold[rows]) == 0:
            fold[rows] = np.arange(len(rows)) * folds // len(rows)
    return fold
