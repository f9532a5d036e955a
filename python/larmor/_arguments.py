"""Arguments that several calls share, in the form that the native module takes."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import find_library, on_host
from ._devices import device_name

Units = Literal["radians", "cycles-per-pixel", "cycles-per-fov", "cycles-per-metre"]
FieldOfView = float | Sequence[float] | None
Method = Literal[
    "gridding",
    "sense",
    "dct",
    "wavelet",
    "tv",
    "tgv",
    "temporal-dct",
    "temporal-tv",
    "locally-low-rank",
]
MapMethod = Literal["espirit", "nlinv", "low-resolution"]

COMPLEX = ("complex64", "complex128")
REAL = ("float32", "float64")


def real_part(dtype: str) -> str:
    return REAL[COMPLEX.index(dtype)]


def count(argument: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"`{argument}` has {value!r} where an integer must be")
    if not 0 <= operator.index(value) < 2**63:
        raise ValueError(f"`{argument}` is {value}, but must be from 0 to 2**63 - 1")
    return operator.index(value)


def optional_count(argument: str, value: int | None) -> int | None:
    return None if value is None else count(argument, value)


def method_name(method: Method | None) -> str | None:
    if callable(method):
        raise TypeError(
            '`method` is a function, but must be a name such as "dct"; '
            "pass a denoiser of your own to `larmor.solve.fista`, with a `larmor.Sense`"
        )
    if not isinstance(method, str | None):
        raise TypeError(f'`method` is {method!r}, but must be a name such as "dct"')
    return method


def optional_on_host(
    argument: str, values: Any, dtype: DTypeLike
) -> NDArray[Any] | None:
    return None if values is None else on_host(argument, values, dtype)


def as_rows(points: Any) -> Any:
    """Points along one axis need no second one."""
    return points[:, None] if points.ndim == 1 else points


def flat_rows(points: Any) -> Any:
    """[samples, axes], of contiguous points with any axes of samples."""
    if points.ndim <= 2:
        return points
    return points.reshape(math.prod(points.shape[:-1]), points.shape[-1])


def rows_in_place(argument: str, points: Any) -> Any:
    """Rows of real numbers on a GPU stay there. Any others become float64 on the host."""
    library = find_library(points)
    if library and library.place(points).startswith("cuda"):
        is_real = str(points.dtype).removeprefix("torch.") in REAL
        if is_real and points.ndim > 0:
            return library.plain(as_rows(library.detached(points)))
    return as_rows(on_host(argument, points, np.float64))


def flattened(
    argument: str, values: Any, sample_shape: tuple[int, ...], leading_axes: int = 0
) -> Any:
    """Makes one axis of those that `values` share with the points.

    Any other order is refused, since its values would go with the wrong points.
    """
    if values is None or values.ndim == leading_axes + 1:
        return values
    leading = tuple(values.shape[:leading_axes])
    if tuple(values.shape[leading_axes:]) != sample_shape:
        raise ValueError(
            f"`{argument}` has shape {list(values.shape)}, "
            f"but must have shape {[*leading, *sample_shape]}"
        )
    return values.reshape(*leading, math.prod(sample_shape))


class CommonArguments(NamedTuple):
    """What every call with points takes: those, the shape, and where and how to run."""

    points: Any
    """float64 on the host, unless the call takes them `in_place`."""
    shape: tuple[int, ...]
    units: str
    field_of_view: list[float] | None
    device: str
    memory: int | None
    reproducible: bool

    @classmethod
    def of(
        cls,
        points: Any,
        shape: Sequence[int],
        units: Units,
        field_of_view: FieldOfView,
        device: object,
        memory: int | None,
        reproducible: bool,
        in_place: bool = False,
    ) -> "CommonArguments":
        if not np.iterable(shape):
            raise TypeError(f"`shape` is {shape!r}, but must be a sequence of lengths")
        lengths = tuple(count("shape", length) for length in shape)
        metres = optional_on_host("field_of_view", field_of_view, np.float64)
        if metres is not None and metres.size == 1:
            metres = metres.repeat(len(lengths))
        if not in_place:
            points = on_host("points", points, np.float64)
        return cls(
            rows_in_place("points", points),
            lengths,
            str(units),
            None if metres is None else metres.ravel().tolist(),
            device_name(device),
            optional_count("memory", memory),
            bool(reproducible),
        )

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.points.shape[:-1])


class SignalModel(NamedTuple):
    """What an encoding holds besides coils."""

    field: NDArray[np.float64] | None
    times: NDArray[np.float64] | None
    decay: NDArray[np.float64] | None
    frames: NDArray[np.uintp] | None
    basis: NDArray[Any] | None

    @classmethod
    def of(
        cls, field: Any, times: Any, decay: Any, frames: Any, basis: Any, dtype: str
    ) -> "SignalModel":
        numbers = optional_on_host("frames", frames, np.intp)
        if numbers is not None and (numbers < 0).any():
            raise ValueError(f"`frames` holds {numbers.min()}, but must count from 0")
        return cls(
            optional_on_host("field", field, np.float64),
            optional_on_host("times", times, np.float64),
            optional_on_host("decay", decay, np.float64),
            None if numbers is None else numbers.view(np.uintp),
            optional_on_host("basis", basis, dtype),
        )

    def flattened(self, sample_shape: tuple[int, ...]) -> "SignalModel":
        return self._replace(
            times=flattened("times", self.times, sample_shape),
            frames=flattened("frames", self.frames, sample_shape),
        )
