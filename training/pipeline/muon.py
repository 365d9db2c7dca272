"""Muon, in the precision that the device is fast at.

`torch.optim.Muon` always orthogonalises in bfloat16. A CPU that has to emulate it then spends
more than twice as long on the update as on the batch.
"""

from typing import Any

import torch
from torch import Tensor

from dabo.training.devices import autocast

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum, at the size of an AdamW step."""

    def __init__(self, matrices: list[torch.nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 1e-3, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            direction = orthogonalise(matrix.grad.lerp(momentum, MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(direction, alpha=group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    result = matrix / matrix.norm().clamp(min=1e-7)
    with autocast(matrix.device):
        for _ in range(ITERATIONS):
            gram = result @ result.T
            result = result.addmm(gram.addmm(gram, gram, beta=b, alpha=c), result, beta=a)
    return result
