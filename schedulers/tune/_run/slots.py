"""How many trials the cluster can hold. Tune's own check always answers yes."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

import ray
from ray.tune import PlacementGroupFactory

Resources = Mapping[str, float]

_REFRESH_SECONDS = 2.0
_GROWING_SECONDS = 60.0
"""An autoscaler looks every five seconds, and a node that it has launched comes in any case."""
_GROWTH = 4
_SLACK = 1e-6


def live_nodes() -> list[Resources]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


class Slots:
    def __init__(
        self,
        limit: int | None,
        *,
        may_grow: bool,
        nodes: Callable[[], list[Resources]] = live_nodes,
    ) -> None:
        self._limit = limit or math.inf
        self._may_grow = may_grow
        self._read_nodes = nodes
        self._nodes: list[Resources] = []
        self._totals: Counter[str] = Counter()
        self._capacities: dict[PlacementGroupFactory, int] = {}
        self._read_at = self._grew_at = -math.inf

    def refresh(self) -> bool:
        """Look at the cluster again if it is time to. Returns whether it has changed."""
        now = time.monotonic()
        if now - self._read_at < _REFRESH_SECONDS:
            return False
        nodes, self._read_at = self._read_nodes(), now
        if nodes == self._nodes:
            return False
        if 0 < len(self._nodes) < len(nodes):
            self._grew_at = now
        self._nodes, self._totals, self._capacities = nodes, _total(nodes), {}
        return True

    def has_room(
        self, busy: Collection[PlacementGroupFactory], shapes: Iterable[PlacementGroupFactory]
    ) -> bool:
        """Whether a trial of one of `shapes` should be started beside the `busy` ones."""
        if not busy or len(busy) >= self._limit:
            return not busy
        placed = Counter(list(busy)[: len(busy) - self._spare(len(busy))])
        used = _total(
            {name: amount * count for name, amount in shape.required_resources.items()}
            for shape, count in placed.items()
        )
        return any(
            placed[shape] < self._capacity(shape)
            and all(
                used[name] + amount <= self._totals[name] + _SLACK
                for name, amount in shape.required_resources.items()
            )
            for shape in shapes
        )

    def _spare(self, busy: int) -> int:
        """Trials left waiting so that an autoscaler sees demand: more while it keeps answering."""
        if not self._may_grow:
            return 0
        growing = time.monotonic() - self._grew_at < _GROWING_SECONDS
        return busy - busy // _GROWTH if growing else 1

    def _capacity(self, shape: PlacementGroupFactory) -> int:
        if shape not in self._capacities:
            self._capacities[shape] = capacity(shape, self._nodes)
        return self._capacities[shape]


def capacity(shape: PlacementGroupFactory, nodes: list[Resources]) -> int:
    """How many copies of `shape` fit on `nodes`, placed first-fit."""
    bundles = [_whole_gpus(bundle) for bundle in shape.bundles if bundle]
    if shape.strategy == "STRICT_PACK":
        bundles = [_total(bundles)]
    if len(bundles) == 1:
        return sum(_copies(bundles[0], node) for node in nodes)
    free = [dict(node) for node in nodes]
    spread = shape.strategy == "STRICT_SPREAD"
    copies = 0
    while bundles and _place(bundles, free, spread):
        copies += 1
    return copies


def _place(bundles: list[Resources], free: list[dict[str, float]], spread: bool) -> bool:
    taken: list[int] = []
    for bundle in bundles:
        room = {i: _copies(bundle, node) for i, node in enumerate(free) if i not in taken}
        if not any(room.values()):
            return False
        chosen = max(room, key=room.__getitem__) if spread else next(i for i in room if room[i])
        taken += [chosen] * spread
        for name, amount in bundle.items():
            free[chosen][name] -= amount
    return True


def _copies(bundle: Resources, node: Resources) -> int:
    return min(int(node.get(name, 0) / amount + _SLACK) for name, amount in bundle.items())


def _whole_gpus(bundle: Resources) -> Resources:
    """A share cannot span two GPUs: at 0.4 each, a GPU holds two trials, as it would at 0.5."""
    share = bundle.get("GPU", 0)
    return {**bundle, "GPU": 1 / int(1 / share + _SLACK)} if 0 < share < 1 else bundle


def _total(parts: Iterable[Resources]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return total
