"""Easy, medium and hard curves, by k-means on the difficulty proxy of the whole curve."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch.nn.utils.rnn import pad_sequence

from dabo._models.cdpfn.proxy import dynamics

GROUPS = ("easy", "medium", "hard")
_HARDER = np.array([-1, 1, 1])
"""The paper's hard curve makes little progress, and is non-linear and volatile."""


def difficulty_groups(losses: Sequence[np.ndarray]) -> np.ndarray:
    """The group of each finite curve, where lower is better."""
    padded = pad_sequence([torch.from_numpy(curve) for curve in losses], batch_first=True)
    features = dynamics(padded, torch.tensor([len(curve) for curve in losses])).numpy()
    if len(np.unique(features, axis=0)) < len(GROUPS):
        return np.full(len(losses), "medium")
    clusters = KMeans(len(GROUPS), n_init=10, random_state=0).fit(features)
    places = (clusters.cluster_centers_ @ _HARDER).argsort().argsort()
    return np.array(GROUPS)[places[clusters.labels_]]
