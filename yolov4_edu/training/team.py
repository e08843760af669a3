"""The processes that share one run under `torchrun`. Without it the team has one member, and all of this does nothing.

Every member follows the same plan and takes its slice of each batch, so `batch` means the same for any number of them.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from yolov4_edu.devices import pick_device

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """This process's place among the others."""

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "Team":
        """The team of the process group, if one has been started."""
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else cls()

    @property
    def leads(self) -> bool:
        """Whether this is the member that writes and prints."""
        return self.rank == 0

    def mine(self, items: Sequence[T]) -> list[T]:
        """This member's run of `items`. Each goes to exactly one member, and none is repeated to even things out."""
        return list(items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size])

    def joined(self, mine: list[T]) -> list[T]:
        """Every member's list, one after the other: the reverse of `mine`. It waits until all have come this far."""
        parts: list[Any] = [mine] * self.size
        if self.size > 1:
            dist.all_gather_object(parts, mine)
        return [item for part in parts for item in part]

    def total(self, values: Tensor) -> Tensor:
        """Sum `values` over the members, in place."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def share_statistics(self, model: nn.Module) -> None:
        """Give every member the leader's batch-norm statistics, so that all score the model that gets saved."""
        if self.size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, 0)

    def wrap(self, model: nn.Module, device: torch.device) -> nn.Module:
        """A module that runs `model` and averages its gradients over the team. GPUs pool their batch norm too."""
        if self.size == 1:
            return model
        if device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(model)  # changes the layers inside `model`
        return DistributedDataParallel(model, broadcast_buffers=False)

    def apart(self, wrapped: nn.Module, apart: bool) -> AbstractContextManager[None]:
        """While `apart`, gradients only add up in each member. An update needs one exchange, after its last pass."""
        return wrapped.no_sync() if apart and isinstance(wrapped, DistributedDataParallel) else nullcontext()


@contextmanager
def teamwork(device: str | torch.device | None = None) -> Iterator[torch.device]:
    """Join the other processes for the block, if `torchrun` started this one. Gives this process's device."""
    chosen = pick_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield chosen
        return
    if chosen.type == "cuda":
        chosen = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(chosen)
    dist.init_process_group("cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo")
    try:
        yield chosen
    finally:
        dist.destroy_process_group()
