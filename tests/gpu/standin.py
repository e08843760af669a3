"""A stand-in CUDA card for a CPU build of torch. Import it first, in a process of its own.

Tensors really have the device cuda:0, so the `cuda` branches, CUDA's autocast rules and GradScaler all run. Their
numbers live on the CPU. As on a card, mixing devices, `.numpy()`, a generator of the wrong device and any use in a
forked child fail. It says nothing about a card's speed, its memory or its kernels' rounding.

STANDIN=H100 has bfloat16; the default is a T4. STANDIN_BUILD names a folder for the file that it compiles.
"""

import ctypes
import os
import subprocess
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
PID = os.getpid()
NAME, MAJOR, BYTES = {"T4": ("Tesla T4", 7, 15.8e9), "H100": ("NVIDIA H100", 9, 85e9)}[os.environ.get("STANDIN", "T4")]
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}  # these take indices from the CPU
WIDENED = {aten.convolution, aten.convolution_backward}  # a card sums these in float32, and a CPU is slow in 16 bits


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        self = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), None, held.dtype, device=CUDA
        )
        self.held = held
        return self

    def __tensor_flatten__(self):  # with these two, `Module.to` keeps each Parameter object, as on a card
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return OnCard(inner["held"])

    def __repr__(self):
        return f"cuda:{self.held!r}"

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        if isinstance(self, torch.nn.Parameter):
            copy = torch.nn.Parameter(copy, self.requires_grad)
        return memo.setdefault(id(self), copy)

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, *args, **kwargs or {})


def run(op, *args, **kwargs):
    if os.getpid() != PID:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    kind, leaves = op.overloadpacket, tree_leaves((args, kwargs))
    tensors = [one for one in leaves if isinstance(one, torch.Tensor)]
    on_cpu = [one for one in tensors if not isinstance(one, OnCard)]
    target = kwargs.get("device") or (args[0].device if kind is aten.copy_ else CUDA)
    may_mix = kind in (aten.copy_, aten._to_copy) or (kind in INDEXING and isinstance(args[0], OnCard))
    writes_to_cpu = on_cpu and args[0] is on_cpu[0] and op._schema.is_mutable
    if not may_mix and (writes_to_cpu or any(one.ndim for one in on_cpu)):
        raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu! ({op})")
    for one in leaves:
        if isinstance(one, torch.Generator) and one._cdata not in GENERATORS:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if target.type == "cuda" and "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    plain, named = tree_map(lambda one: one.held if isinstance(one, OnCard) else one, (args, kwargs))
    if kind in WIDENED:
        (dtype,) = {one.dtype for one in tensors}  # a card refuses to mix them too
        wide = op(*(one.float() if isinstance(one, torch.Tensor) else one for one in plain))
        result = tree_map(lambda one: one if one is None else one.to(dtype), wide)
    else:
        result = op(*plain, **named)
    if target.type != "cuda":
        return result
    result = tree_map(lambda one: OnCard(one) if isinstance(one, torch.Tensor) else one, result)
    aliases = (op._schema.returns and op._schema.is_mutable) or op.is_view
    return return_and_correct_aliasing(op, args, kwargs, result) if aliases else result


GENERATORS, _Generator = {}, torch.Generator


class Generator(metaclass=type("Kind", (type,), {"__instancecheck__": lambda _, one: isinstance(one, _Generator)})):
    def __new__(cls, device="cpu"):
        generator = _Generator()
        return GENERATORS.setdefault(generator._cdata, generator) if torch.device(device).type == "cuda" else generator


# Autograd insists on the streams of "the accelerator", which only C++ can name.
SOURCE = """#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/FakeGuardImpl.h>
struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  at::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};
static auto hooks = new ((void*)&at::detail::getCUDAHooks()) Hooks;
C10_REGISTER_GUARD_IMPL(CUDA, c10::impl::FakeGuardImpl<c10::DeviceType::CUDA>);"""
TORCH = Path(torch.__file__).parent
BUILT = Path(os.environ["STANDIN_BUILD"], "hooks.so")
if not BUILT.exists():
    command = ["g++", "-std=c++20", "-shared", "-fPIC", "-xc++", "-", f"-I{TORCH}/include", f"-L{TORCH}/lib"]
    subprocess.run([*command, "-lc10", "-ltorch_cpu", "-o", BUILT], input=SOURCE.encode(), check=True)
ctypes.CDLL(BUILT)
LIBRARY = torch.library.Library("aten", "IMPL")
for op in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
    aten.copy_.default,
):
    LIBRARY.impl(op, lambda *args, op=op, **kwargs: run(op, *args, **kwargs), "CUDA")
EVENT = SimpleNamespace(query=lambda: False, synchronize=lambda: None)  # the card is always behind
vars(torch.cuda).update(
    _lazy_init=lambda: None,
    is_available=lambda: True,
    device_count=lambda: 1,
    current_device=lambda: 0,
    get_device_name=lambda *_: NAME,
    is_bf16_supported=lambda including_emulation=True: including_emulation or MAJOR >= 8,
    get_device_properties=lambda *_: SimpleNamespace(name=NAME, major=MAJOR, total_memory=BYTES),
    synchronize=lambda *_: None,
    is_current_stream_capturing=lambda: False,
    device=lambda _: nullcontext(),
    current_stream=lambda *_: SimpleNamespace(record_event=lambda: EVENT),
)
torch.Generator = Generator
torch.__future__.set_swap_module_params_on_conversion(True)  # so that `Module.to("cpu")` gives plain tensors again
