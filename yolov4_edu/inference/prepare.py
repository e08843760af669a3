"""Every trick for running a trained network fast, in one place, so that the network's own code stays plain."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from yolov4_edu.inference.folding import fold_batch_norm
from yolov4_edu.inference.winograd import WinogradConv
from yolov4_edu.network import Network
from yolov4_edu.network.blocks import convs_in

CHUNK = 1 << 17  # values: half a megabyte, which stays in the processor's cache between Mish's steps


class MishInPlace(nn.Module):
    """Mish from one exponential: x·tanh(softplus(x)) = x − 2x / ((1 + eˣ)² + 1). It overwrites its input."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # the compiler makes one loop of it
            return x - 2 * x / ((1 + x.exp()).square() + 1)
        one = x.new_ones(())
        for part in x.as_strided((x.numel(),), (1,)).split(CHUNK):  # a convolution's output has no gaps
            e = part.exp().add_(one)
            part.addcdiv_(part, torch.addcmul(one, e, e, out=e), value=-2)
        return x


@cache
def keep_freed_memory() -> None:
    """Let the process keep up to 256 MB that it has freed, for the next picture's feature maps.

    Linux's C library hands large blocks back at once, and having each page cleared anew can take a tenth of a pass.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3  # the numbers are from malloc.h
        mallopt(mmap_threshold, 32 << 20)  # blocks up to this size come from the heap
        mallopt(trim_threshold, 256 << 20)  # and the heap shrinks only when this much is free


def _compiled(model: Network) -> Callable[[Tensor], list[Tensor]]:
    """`torch.compile` with freezing: the weights are constants, so each kernel is laid out for the processor once."""
    from torch._inductor import config  # slow to import

    # As one of torch.compile's own options it comes too late: the weights have been traced as inputs by then.
    frozen: Callable[[Tensor], list[Tensor]] = config.patch(freezing=True)(torch.compile(model, dynamic=False))
    return frozen


def prepare(model: Network, *, compile: bool = False) -> Callable[[Tensor], list[Tensor]]:
    """A function from images to raw heads, as `model` in eval mode gives them up to rounding, but faster.

    It works on a copy, with batch norm folded and channels last. On a CPU, Mish runs in place, the wide 3×3 layers
    use Winograd's method, and freed memory is kept. `compile` adds `torch.compile`, which needs a C++ compiler and
    spends a minute or two on the first batch of each shape.
    """
    fast = fold_batch_norm(model).requires_grad_(False)
    fast.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    like = next(fast.parameters())
    if like.is_cpu and like.dtype == torch.float32:  # a GPU's own kernels know these tricks
        keep_freed_memory()
        for block in convs_in(fast):
            if isinstance(block.activation, nn.Mish):
                block.activation = MishInPlace()
            if WinogradConv.suits(block.conv):
                block.add_module("conv", WinogradConv(block.conv))
    forward = _compiled(fast) if compile else fast

    @torch.no_grad()
    def run(images: Tensor) -> list[Tensor]:
        heads: list[Tensor] = forward(images.to(like).contiguous(memory_format=torch.channels_last))
        return heads

    return run
