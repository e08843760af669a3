"""Mixed precision: which 16-bit format a device computes in, and the loss scaling that float16 needs."""

import re

import torch

# Turing cards without tensor cores, on which float16 convolutions are known to give NaN.
NO_FLOAT16 = re.compile(r"GTX 16\d\d|\bT(400|500|550|600|1000|1200|2000)\b|MX[45]50")


def is_faster_in_16_bits(device: torch.device) -> bool:
    """Whether a new run gets mixed precision: on CUDA unless the card gets it wrong, and on a CPU that has bfloat16."""
    if device.type == "cuda":
        return not NO_FLOAT16.search(torch.cuda.get_device_name(device))
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()  # AMD from Zen 4 on, and recent Xeons


class Precision:
    """`mixed` is True or False. None, which a `Trainer` never passes for a new run, is mixed on CUDA alone."""

    def __init__(self, device: torch.device, mixed: bool | None) -> None:
        cuda = device.type == "cuda"
        self.device = device
        self.mixed = cuda and is_faster_in_16_bits(device) if mixed is None else mixed
        # bfloat16 has float32's range, and so needs no loss scaling. Older GPUs can only emulate it.
        emulated = cuda and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.half = torch.float16 if emulated else torch.bfloat16
        self.for_muon = torch.bfloat16 if self.mixed and not emulated else torch.float32

    @property
    def name(self) -> str:
        """Of the format that the convolutions compute in."""
        return str(self.half if self.mixed else torch.float32).removeprefix("torch.")

    def autocast(self) -> torch.autocast:
        """The block of a forward pass."""
        return torch.autocast(self.device.type, self.half, enabled=self.mixed)

    def make_scaler(self) -> torch.amp.GradScaler:
        """It multiplies the loss so that small gradients survive float16, and otherwise does nothing.

        An update that overflows is skipped, and halves the scale. Torch starts at 65,536, which suits a loss that is a
        mean. Ours is a sum over slots: a fresh model's gradients can pass 10,000 unscaled, and float16 ends at 65,504.
        So the scale starts at 1, and doubles after every 200 updates without an overflow.
        """
        enabled = self.mixed and self.half == torch.float16
        return torch.amp.GradScaler(self.device.type, init_scale=1.0, growth_interval=200, enabled=enabled)
