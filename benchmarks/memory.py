"""The activations that yolov4 keeps for its backward pass, for one image at 416."""

import torch
from torch import Tensor, nn

from yolov4_edu import build


def kept_bytes(model: nn.Module, images: Tensor) -> int:
    """The memory behind all that autograd saves, other than the model's own tensors. Views of one block count once."""
    saved = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor  # holding it keeps its address from being used again
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(images)
    own = {tensor.untyped_storage().data_ptr() for tensor in model.state_dict().values()}
    return sum(tensor.untyped_storage().nbytes() for address, tensor in saved.items() if address not in own)


class WrittenOutMish(nn.Module):
    """As many ports have it: autograd keeps each step's result."""

    def forward(self, x: Tensor) -> Tensor:
        return x * nn.functional.softplus(x).tanh()


def main() -> None:
    model, images = build("yolov4"), torch.rand(1, 3, 416, 416)
    ours = kept_bytes(model, images)
    for block in model.convolutions():
        if isinstance(block.activation, nn.Mish):
            block.activation = WrittenOutMish()
    print(f"  with Mish written out {kept_bytes(model, images) / 2**20:.0f} MiB; ours {ours / 2**20:.0f} MiB")
