"""Choosing where to compute."""

import torch

from yolov4_edu.errors import InputError, require


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device of that name, or else the best there is: CUDA, then Apple's MPS, then the CPU."""
    available = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    try:
        device = torch.device(name or next(kind for kind, count in available.items() if count))
    except RuntimeError:
        raise InputError(f"unknown device {name!r}; choose cpu, cuda, cuda:N or mps") from None
    require((device.index or 0) < available.get(device.type, 0), f"this machine has no device {device}")
    return device


def half_precision(device: torch.device) -> torch.dtype:
    """bfloat16, which has float32's range and so needs no loss scaling, unless the GPU can only emulate it."""
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.float16
    return torch.bfloat16
