"""DA-PFN from a weights file of any release."""

from functools import partial
from pathlib import Path

from dabo._models.dapfn.network import DAPFN, KIND, NetworkConfig
from dabo._models.dapfn.tokens import columns_of
from dabo._storage.migrations.weights import current_weights
from dabo._storage.weights import load_weights

migrated = partial(current_weights, columns_of=columns_of)


def load_network(path: str | Path) -> DAPFN:
    return load_weights(path, KIND, lambda config: DAPFN(NetworkConfig(**config)), migrated)
