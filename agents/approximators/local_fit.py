"""Locally weighted polynomial regression, as weights on the neighbours' targets.

With φ the monomials of (neighbour - query) and W the neighbours' closeness, the fit's value at the query is
e₀ᵀ (ΦᵀWΦ + ridge)⁻¹ ΦᵀW y. All that stands before y is independent of the targets, so it can be kept.
"""

import math

import numpy as np

from agents.arrays import Array, kernel

LANES = 64  # fits solved side by side: the innermost loops run over them, and so vectorise


@kernel
def _solve_for_constant(gram: Array, solution: Array) -> None:
    """Solve gram · solution = the last unit vector by elimination, reading the upper triangle."""
    terms = len(gram)
    factor = np.empty(LANES)
    for pivot in range(terms):
        for row in range(pivot + 1, terms):
            for lane in range(LANES):
                factor[lane] = gram[pivot, row, lane] / gram[pivot, pivot, lane]
            for column in range(row, terms):
                for lane in range(LANES):
                    gram[row, column, lane] -= factor[lane] * gram[pivot, column, lane]
    for row in range(terms - 1, -1, -1):
        for lane in range(LANES):
            factor[lane] = row == terms - 1
        for column in range(row + 1, terms):
            for lane in range(LANES):
                factor[lane] -= gram[row, column, lane] * solution[column, lane]
        for lane in range(LANES):
            solution[row, lane] = factor[lane] / gram[row, row, lane]


@kernel
def _weigh(basis: Array, closeness: Array, ridge: float, gram: Array, solution: Array) -> None:
    """Turn (k, LANES) `closeness` into weights, for a (terms, k, LANES) `basis` whose last term is 1."""
    terms, k, _ = basis.shape
    total = np.empty(LANES)
    for row in range(terms):
        for column in range(row, terms):
            for lane in range(LANES):
                total[lane] = ridge if row == column < terms - 1 else 0.0
            for n in range(k):
                for lane in range(LANES):
                    total[lane] += closeness[n, lane] * basis[row, n, lane] * basis[column, n, lane]
            for lane in range(LANES):
                gram[row, column, lane] = total[lane]
    _solve_for_constant(gram, solution)
    for n in range(k):
        for lane in range(LANES):
            total[lane] = 0.0
        for term in range(terms):
            for lane in range(LANES):
                total[lane] += solution[term, lane] * basis[term, n, lane]
        for lane in range(LANES):
            closeness[n, lane] *= total[lane]


@kernel
def _weights(
    points: Array,
    runs: Array,
    queries: Array,
    ids: Array,
    distances: Array,
    terms: int,
    ridge: float,
    bandwidth: float,
    weights: Array,
) -> None:
    count, k = ids.shape
    features = queries.shape[1]
    # The padding keeps a lane's entries from all falling in one set of the cache.
    basis, closeness = np.ones((terms, k, LANES + 8)), np.ones((k, LANES + 8))
    gram, solution = np.empty((terms, terms, LANES)), np.empty((terms, LANES))
    for start in range(0, count, LANES):
        lanes = min(LANES, count - start)
        for lane in range(lanes):
            row = start + lane
            run, found = runs[row], k
            while found and ids[row, found - 1] < 0:
                found -= 1
            falloff = 1 / (bandwidth**2 * distances[row, max(found - 1, 0)] + 1e-30)
            for n in range(k):
                closeness[n, lane] = (1 - distances[row, n] * falloff) ** 2 if n < found else 0.0
                neighbour = max(ids[row, n], 0)
                for axis in range(min(features, terms - 1)):
                    basis[axis, n, lane] = points[run, neighbour, axis] - queries[row, axis]
        if terms > features + 1:
            term = features
            for first in range(features):
                for second in range(first, features):
                    for n in range(k):
                        for lane in range(LANES):
                            basis[term, n, lane] = basis[first, n, lane] * basis[second, n, lane]
                    term += 1
        _weigh(basis, closeness, ridge, gram, solution)
        for lane in range(lanes):
            for n in range(k):
                weights[start + lane, n] = closeness[n, lane] if ids[start + lane, n] >= 0 else 0.0


def local_weights(
    points: Array,
    runs: Array,
    queries: Array,
    ids: Array,
    distances: Array,
    degree: int,
    ridge: float,
    bandwidth: float,
) -> Array:
    """(n, k) weights for (n, F) `queries`, whose neighbours are `points[runs, ids]`; an id of -1 is no one.

    Closeness is (1 - d² / (bandwidth · the farthest neighbour's d)²)². The ridge spares the constant term,
    so the weights sum to 1. At degree 0 none is negative, which makes the fit an averager.
    """
    weights = np.empty(ids.shape, np.float32)
    terms = math.comb(queries.shape[1] + degree, degree)
    _weights(points, runs, queries, ids, distances, terms, float(ridge), float(bandwidth), weights)
    return weights
