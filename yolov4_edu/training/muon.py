"""Muon (Jordan et al., 2024, kellerjordan.github.io/posts/muon): momentum, made orthogonal.

Read as a matrix, a kernel's gradient is ruled by a few directions. Muon gives every direction a step of the same
length, so the weak ones are learnt sooner. `torch.optim.Muon` takes only 2-D parameters, one at a time and always in
bfloat16, which is slow on a processor without it. The tests hold this one to it.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
STEP_RMS = 0.4  # a step's root mean square, over the learning rate. AdamW's is about 0.2


def orthogonalise(matrices: Tensor, steps: int = 5) -> Tensor:
    """(B, M, N) matrices with every singular value moved to about 1, by Newton–Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices  # wide, so that x·xᵀ is the smaller square
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)  # no singular value is now above 1
    a, b, c = 3.4445, -4.7750, 2.0315  # a singular value s becomes a·s + b·s³ + c·s⁵
    for _ in range(steps):
        gram = x @ x.mT  # (B, M, M)
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x.mT if tall else x


class Muon(torch.optim.AdamW):
    """Muon for the parameter groups that have `"muon": True`, and AdamW for the others, at one learning rate.

    `dtype` is the one in which `orthogonalise` computes.
    """

    def __init__(self, groups: list[dict[str, Any]], lr: float, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(groups, lr, fused=True)
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        groups = self.param_groups
        for group in groups:
            by_shape = defaultdict(list)  # kernels of one shape are done together
            for kernel in group["params"]:
                if group["muon"] and kernel.grad is not None:
                    by_shape[kernel.shape].append(kernel)
            for kernels in by_shape.values():
                self.step_kernels(kernels, group["lr"], group["weight_decay"])
        self.param_groups = [group for group in groups if not group["muon"]]  # all that AdamW is to see
        try:
            super().step()
        finally:
            self.param_groups = groups

    def step_kernels(self, kernels: list[Tensor], lr: float, weight_decay: float) -> None:
        """Muon's update of kernels that have one shape. After an overflow nothing moves, and the GPU need not wait."""
        overflow = getattr(self, "found_inf", None)  # `GradScaler` sets it to 1 if float16 overflowed
        taken = 1.0 if overflow is None else 1 - overflow.sign()
        directions = []
        for kernel in kernels:
            state = self.state[kernel]
            if not state:
                state.update(momentum=torch.zeros_like(kernel), step=kernel.new_zeros(()))  # AdamW wants a `step`
            assert kernel.grad is not None
            gradient = kernel.grad if overflow is None else kernel.grad.nan_to_num(0, 0, 0)
            state["momentum"].lerp_(gradient, taken * (1 - MOMENTUM))
            directions.append(gradient.lerp(state["momentum"], MOMENTUM).movedim(1, -1))  # Nesterov's look ahead
        stacked = torch.stack(directions)  # (B, out, k, k, in)
        matrices = orthogonalise(stacked.flatten(2).to(self.dtype))  # (B, out, k·k·in)
        length = STEP_RMS * math.sqrt(max(matrices.shape[1:]))
        steps = matrices.to(stacked.dtype).reshape(stacked.shape).movedim(-1, 2) * (taken * lr * length)
        for kernel, step in zip(kernels, steps, strict=True):
            kernel.mul_(1 - taken * lr * weight_decay).sub_(step)
