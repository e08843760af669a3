"""The few numbers of a head that the loss looks at: every slot's objectness, and the whole of each positive slot.

`logits[..., 4], logits[positive]` gives the same values and gradients. But autograd would fill a head-sized gradient
for each of the two, add them and transpose the sum, which takes longer than all the rest of the loss.
"""

from typing import Any

import torch
from torch import Tensor


class _Pick(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
        ctx.slots = positive.nonzero(as_tuple=True)
        ctx.layout = torch.empty_like(logits, device="meta")  # its shape and strides, without its memory
        return logits[..., 4].clone(memory_format=torch.contiguous_format), logits[ctx.slots]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        of_objectness, of_positives = gradients
        whole = torch.zeros_like(ctx.layout, device=of_objectness.device)
        whole[ctx.slots] = of_positives
        whole[..., 4] += of_objectness
        return whole, None


def pick(logits: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    """From (B, A, h, w, 5+K) logits and a (B, A, h, w) mask: (B, A, h, w) objectness, and the (P, 5+K) positives."""
    objectness, chosen = _Pick.apply(logits, positive)
    return objectness, chosen
