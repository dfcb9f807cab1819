"""A stand-in for a GPU: tensors that say they are on CUDA, and keep their values on the CPU.

CUDA's own autocast rules apply to them. As on a GPU, they do not mix with the CPU's tensors and give no
NumPy array. Unlike torch's fake tensors they have values, so whole jobs run. It leans on torch's insides.
"""

import ctypes
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
DeviceType = torch._C._autograd.DeviceType
CUDA = torch.device("cuda", 0)

_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class CudaTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    in_backward = False

    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            held.shape,
            held.stride(),
            held.storage_offset(),
            dtype=held.dtype,
            device=CUDA,
            dispatch_device=True,
        )
        tensor.held = held
        return tensor

    def tolist(self):
        return self.held.tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return copy

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


def _run(func, args, kwargs):
    if func is torch.ops.prim.device.default:
        return torch.device("cpu") if CudaTensor.in_backward else CUDA
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_gpu = any(isinstance(tensor, CudaTensor) for tensor in tensors)
    if CudaTensor.in_backward:
        on_gpu = on_gpu or not tensors
    elif on_gpu and func is not aten.copy_.default:
        checked = [args[0], *args[2:3]] if func.overloadpacket in _INDEXING else tensors
        if any(not isinstance(tensor, CudaTensor) and tensor.ndim for tensor in checked):
            raise RuntimeError(f"{func} got tensors on both the GPU and the CPU")
    devices = [leaf for leaf in (*args, *kwargs.values()) if isinstance(leaf, torch.device)]
    if devices and not CudaTensor.in_backward:
        on_gpu = devices[0].type == "cuda"
    if on_gpu and kwargs.get("generator") is not None:
        raise RuntimeError(f"{func} got the CPU's generator for a tensor on the GPU")
    given = {id(_on_cpu(tensor)): tensor for tensor in tensors}

    def placed(result):
        if id(result) in given and not devices:
            return given[id(result)]
        return CudaTensor(result.resolve_conj().resolve_neg()) if on_gpu else result

    return tree_map_only(torch.Tensor, placed, func(*tree_map(_on_cpu, args), **tree_map(_on_cpu, kwargs)))


def _on_cpu(value):
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("cpu")
    return value.held if isinstance(value, CudaTensor) else value


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


class _FromPython(TorchFunctionMode):
    """Tensors made from Python's values go to the device without passing the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") is not None:
            wanted = kwargs.get("requires_grad", False)
            plain = {name: value for name, value in kwargs.items() if name == "dtype"}
            tensor = func(*args, **plain).to(kwargs["device"])
            return tensor.requires_grad_() if wanted else tensor
        if func is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(args[0].device)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_cuda:
            tensor, index, *values = args
            parts = index if isinstance(index, tuple) else (index,)
            parts = tuple(
                torch.tensor(part) if isinstance(part, list | np.ndarray) else part for part in parts
            )
            values = [
                torch.tensor(each, dtype=tensor.dtype) if np.isscalar(each) else each for each in values
            ]
            return func(tensor, parts, *values)
        return func(*args, **kwargs)


def _backward(*args, run=torch.autograd._engine_run_backward, **kwargs):
    """The engine would ask for CUDA's streams, so meanwhile the tensors say that they are on the CPU."""
    with mock.patch.object(CudaTensor, "in_backward", True):
        return run(*args, **kwargs)


class _Guard(torch._C._acc.DeviceGuard):
    def type_(self):
        return DeviceType.CUDA


_GUARD = _Guard()


def install():
    """For the rest of the process."""
    # A CPU build has no guard for CUDA devices, and lets Python register one only for a private backend.
    torch._C._acc.register_python_privateuseone_device_guard(_GUARD)
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libc10.so"))
    private = int(DeviceType.PrivateUse1)
    guards = (ctypes.c_void_p * (private + 1)).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    guards[int(DeviceType.CUDA)] = guards[private]
    torch.cuda.is_available = torch.cuda.is_bf16_supported = lambda *args, **kwargs: True
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.get_device_name = lambda device=None: "Stand-in GPU"
    torch.cuda._lazy_init = lambda: None
    torch.autograd._engine_run_backward = _backward
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    _enter_modes()
    threading.setprofile(_enter_modes)


def _enter_modes(*event):
    """Each thread has its own."""
    sys.setprofile(None)
    torch.autograd.set_multithreading_enabled(False)
    _Factories().__enter__()
    _FromPython().__enter__()
