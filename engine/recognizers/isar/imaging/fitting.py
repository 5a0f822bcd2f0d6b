"""A small least-squares fit that ignores outliers."""

import numpy as np

from nctr.engine.kernel import kernel
from nctr.engine.recognizers.isar.imaging.phasors import Floats


@kernel
def robust_fit(basis: Floats, values: Floats, weight: Floats) -> Floats:
    """Coefficients of `basis` (points, terms), reweighted so that a wild value has no say. All float64."""
    points, terms = basis.shape
    fitted, error = np.zeros(terms), np.abs(values)
    for _ in range(3):
        counted = error[weight > 0]
        spread = 3 * np.median(counted) + 1e-3 if len(counted) else 1.0
        normal = np.zeros((terms, terms + 1))
        for point in range(points):
            say = weight[point] / (1 + (error[point] / spread) ** 2) ** 2
            for i in range(terms):
                normal[i, terms] += say * basis[point, i] * values[point]
                for j in range(terms):
                    normal[i, j] += say * basis[point, i] * basis[point, j]
        # Gauss-Jordan: the matrix is positive definite, so it needs no pivoting.
        for i in range(terms):
            normal[i, i] += 1e-9
            for other in range(terms):
                factor = normal[other, i] / normal[i, i] if other != i else 0.0
                for j in range(terms + 1):
                    normal[other, j] -= factor * normal[i, j]
        for i in range(terms):
            fitted[i] = normal[i, terms] / normal[i, i]
        for point in range(points):
            left = values[point]
            for i in range(terms):
                left -= basis[point, i] * fitted[i]
            error[point] = abs(left)
    return fitted
