"""Distances between two sets of curves that are on their tasks' scales."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

SMALLEST_DIFFERENCE = 1e-4
MMD_CURVES = 2000


def features(curves: np.ndarray) -> np.ndarray:
    """The values, and the logarithms of the mean absolute first and second differences."""
    curves = curves.astype(np.float64)
    moves = [np.abs(np.diff(curves, order)).mean(1) for order in (1, 2)]
    return np.column_stack([curves, *np.log(np.maximum(moves, SMALLEST_DIFFERENCE))])


def standardised(real: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sides' features, in the real side's standard deviations."""
    real, other = features(real), features(other)
    return (real - real.mean(0)) / real.std(0), (other - real.mean(0)) / real.std(0)


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Between Gaussians fitted to two sets of rows, in the squared form that FID uses."""
    one, two = np.cov(first.T), np.cov(second.T)
    overlap = np.sqrt(np.linalg.eigvals(one @ two).real.clip(min=0)).sum()
    return float(
        np.square(first.mean(0) - second.mean(0)).sum() + np.trace(one + two) - 2 * overlap
    )


def squared_mmd(real: np.ndarray, other: np.ndarray) -> float:
    """Unbiased, with a Gaussian kernel as wide as the real side's median distance."""
    real, other = real[:MMD_CURVES], other[:MMD_CURVES]
    gaps = (
        pdist(real, "sqeuclidean"),
        pdist(other, "sqeuclidean"),
        cdist(real, other, "sqeuclidean"),
    )
    among_real, among_other, across = (np.exp(-g / (2 * np.median(gaps[0]))).mean() for g in gaps)
    return float(among_real + among_other - 2 * across)


def nearest_distances(curves: np.ndarray, others: np.ndarray, skip: int = 0) -> np.ndarray:
    """Root mean square distance from each curve to its nearest other, past the first `skip`."""
    gaps = np.partition(cdist(curves, others), skip, axis=1)[:, skip]
    return gaps / np.sqrt(curves.shape[1])
