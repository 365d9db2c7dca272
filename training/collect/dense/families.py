"""Every family of the dense suite."""

from dabo.training.collect.dense import (
    control,
    embeddings,
    forecasting,
    generative,
    graphs,
    language,
    published,
    tabular,
    transfer,
    trees,
    vision,
)

_MODULES = (
    *(language, transfer, published, vision, generative, tabular),
    *(trees, forecasting, embeddings, graphs, control),
)
FAMILIES = [family for module in _MODULES for family in module.FAMILIES]
