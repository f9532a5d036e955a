"""What differs between NumPy, PyTorch and CuPy. Neither of the last two is imported."""

import sys
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = TypeVar("Array")
"""A NumPy, PyTorch or CuPy array."""


class Library:
    """NumPy, and the model for the others."""

    name = "NumPy"

    def __init__(self, module: Any) -> None:
        self.module = module

    def place(self, x: Any) -> str:
        return "cpu"

    def stream(self, x: Any) -> int | None:
        """The CUDA stream on which the library now queues work for `x`."""
        return None

    def is_plain(self, x: Any) -> bool:
        """Whether the memory of `x` is its values, in row-major order."""
        return bool(x.flags.c_contiguous and x.flags.aligned and x.dtype.isnative)

    def plain(self, x: Any) -> Any:
        if self.is_plain(x):
            return x
        return x.astype(x.dtype.newbyteorder("="), order="C")

    def detached(self, x: Any) -> Any:
        """The values of `x`, without any gradient."""
        return x

    def copied(self, x: Any) -> Any:
        return x.copy()

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def mark_written(self, x: Any) -> None:
        pass

    def to_host(self, x: Any) -> Any:
        return x

    def moved(self, x: Any, like: Any, dtype: str) -> Any:
        """`x` is of this library or of NumPy. It is copied only if need be."""
        return np.asarray(x, dtype)


class CuPy(Library):
    name = "CuPy"

    def place(self, x: Any) -> str:
        return f"cuda:{x.device.id}"

    def stream(self, x: Any) -> int | None:
        return int(self.module.cuda.get_current_stream(x.device.id).ptr)

    def is_plain(self, x: Any) -> bool:
        return bool(x.flags.c_contiguous)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.module.empty(shape, dtype)

    def to_host(self, x: Any) -> Any:
        return x.get()

    def moved(self, x: Any, like: Any, dtype: str) -> Any:
        with like.device:
            return self.module.asarray(x, dtype)


class PyTorch(Library):
    name = "PyTorch"

    def place(self, x: Any) -> str:
        return str(x.device)

    def stream(self, x: Any) -> int | None:
        if x.is_cuda:
            # As Triton does: the public call builds a Stream, which takes microseconds.
            return int(self.module._C._cuda_getCurrentRawStream(x.get_device()))
        if x.is_cpu:
            return None
        raise ValueError(f"a tensor is on {x.device}, but must be on the CPU or CUDA")

    def is_plain(self, x: Any) -> bool:
        if x.requires_grad and self.module.is_grad_enabled():
            raise ValueError(
                "a tensor requires a gradient: use larmor.torch, or detach it"
            )
        is_lazy = x.is_conj() or x.is_neg() or x.requires_grad
        return bool(x.is_contiguous() and not is_lazy)

    def plain(self, x: Any) -> Any:
        if self.is_plain(x):
            return x
        return x.detach().resolve_conj().resolve_neg().contiguous()

    def detached(self, x: Any) -> Any:
        return x.detach()

    def copied(self, x: Any) -> Any:
        return x.clone()

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(self.module, dtype))

    def mark_written(self, x: Any) -> None:
        self.module.autograd.graph.increment_version(x)

    def to_host(self, x: Any) -> Any:
        return x.numpy(force=True)

    def moved(self, x: Any, like: Any, dtype: str) -> Any:
        torch = self.module
        return torch.as_tensor(x, dtype=getattr(torch, dtype), device=like.device)


NUMPY = Library(np)
_OTHERS = (("torch", "Tensor", PyTorch), ("cupy", "ndarray", CuPy))
_by_type: dict[type, Library] = {np.ndarray: NUMPY}


def find_library(x: object) -> Library | None:
    if library := _by_type.get(type(x)):
        return library
    for name, array_type, adapter in _OTHERS:
        module = sys.modules.get(name)
        if module and isinstance(x, getattr(module, array_type)):
            return _by_type.setdefault(type(x), adapter(module))
    return NUMPY if isinstance(x, np.ndarray) else None


def library_of(argument: str, x: object) -> Library:
    if library := find_library(x):
        return library
    raise TypeError(
        f"`{argument}` is of type {type(x).__name__}, "
        "but must be a NumPy, PyTorch or CuPy array"
    )


def dtype_name(argument: str, dtype: Any, allowed: tuple[str, ...]) -> str:
    """From a name, or a type of any of the libraries."""
    name = str(dtype).removeprefix("torch.")
    if name == str(dtype):
        name = np.dtype(dtype).name
    if name not in allowed:
        raise TypeError(
            f"`{argument}` has dtype {name}, but must have {' or '.join(allowed)}"
        )
    return name


def on_host(argument: str, values: Any, dtype: DTypeLike) -> NDArray[Any]:
    """For what a plan reads once. Lists will do, and so will any narrower kind of number."""
    array = np.asarray((find_library(values) or NUMPY).to_host(values))
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(
            f"`{argument}` has dtype {array.dtype}, "
            f"which does not convert to {np.dtype(dtype)}"
        )
    return np.require(array, dtype, ["C", "A"])
