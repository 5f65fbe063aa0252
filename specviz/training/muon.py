"""Muon (Jordan et al., 2024): momentum, orthogonalised before it is applied.

torch's own works in bfloat16 only, which is very slow on a CPU without instructions for it.
"""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9
_ADAMW_SCALE = 0.2  # gives an update the size of AdamW's, so that the two can share a learning rate
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # the coefficients of x, x³ and x⁵


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[torch.Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "dtype": dtype})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
                update = _orthogonalise(matrix.grad.lerp(momentum, _MOMENTUM).to(group["dtype"]))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-group["lr"] * _ADAMW_SCALE * max(matrix.shape[-2:]) ** 0.5)


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Push every singular value towards 1, by five Newton-Schulz steps."""
    if matrix.ndim == 3:
        return torch.stack([_orthogonalise(member) for member in matrix])
    tall = len(matrix) > matrix.shape[1]
    linear, cubic, quintic = _NEWTON_SCHULZ
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.T if tall else x
