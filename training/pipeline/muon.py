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
        super().__init__(matrices, {"lr": 1e-3, "weight_decay": weight_decay, "foreach": True})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        alike: dict[torch.Size, list[Tensor]] = {}
        for matrix in group["params"]:
            alike.setdefault(matrix.shape, []).append(matrix)
            if "momentum_buffer" not in self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        # Matrices of one shape go together: a GPU spends its time on launching such small work.
        for shape, matrices in alike.items():
            momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
            gradients: Any = [matrix.grad for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            directions = orthogonalise(torch.stack(gradients).lerp(torch.stack(momenta), MOMENTUM))
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            size = group["lr"] * 0.2 * max(shape) ** 0.5
            torch._foreach_sub_(matrices, list(directions.float().contiguous()), alpha=size)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value of [count, rows, columns] near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    result = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    with autocast(matrices.device):
        for _ in range(ITERATIONS):
            gram = result @ result.mT
            result = result.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), result, beta=a)
    return result
