"""FINUFFT's plan, on our operators. Its errors have the types that FINUFFT gives them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arguments import COMPLEX, real_part
from .._arrays import Array, dtype_name, library_of
from .._operators import Nufft, Operator, Type3
from ._options import Options

_LOOSEST = 0.5
_ALWAYS_REACHABLE = {"complex64": 1e-6, "complex128": 1e-12}


class Plan:
    """A transform that is executed many times, after `setpts` has given it points.

    Args:
        nufft_type: 1, 2 or 3.
        n_modes_or_dim: The modes along each axis or, for type 3, the number of axes.
        n_trans: The length of the data's first axis, which may be left out if it is 1.
        eps: The relative error.
        isign: The exponent is negative if this is. By default it is for type 2 alone.
        dtype: complex64 or complex128. Points have the same precision.
        kwargs: `modeord=1` orders the modes as an FFT does. `allow_tol_too_small=1` takes
            a greater error where `eps` is out of reach. `device` is by default where
            the points are. FINUFFT's options for tuning have no effect.
    """

    def __init__(
        self,
        nufft_type: int,
        n_modes_or_dim: int | Iterable[int],
        n_trans: int = 1,
        eps: float = 1e-6,
        isign: int | None = None,
        dtype: DTypeLike = "complex128",
        **kwargs: Any,
    ) -> None:
        self._options = Options.of(**kwargs)
        try:
            self._dtype = dtype_name("dtype", dtype, COMPLEX)
        except TypeError as error:
            raise RuntimeError(str(error)) from None
        if nufft_type not in (1, 2, 3):
            raise RuntimeError(f"`nufft_type` is {nufft_type}, but must be 1, 2 or 3")
        numbers = np.asarray(n_modes_or_dim, np.int64).ravel().tolist()
        if nufft_type == 3 and numbers not in ([1], [2], [3]):
            raise RuntimeError(f"type 3 has 1, 2 or 3 axes, and not {n_modes_or_dim}")
        if not 1 <= len(numbers) <= 3:
            raise RuntimeError(
                f"the modes have {len(numbers)} axes, but must have 1 to 3"
            )
        if min(numbers) < 0:
            raise ValueError(f"the modes are {numbers}, but none may be negative")
        if n_trans < 1:
            raise RuntimeError(f"`n_trans` is {n_trans}, but must be at least 1")
        rounding = float(np.finfo(self._dtype).eps)
        if not (eps >= rounding or self._options.allows_coarser):
            raise RuntimeError(f"`eps` is {eps}, which {self._dtype} cannot reach")

        self._type, self._n_trans = nufft_type, n_trans
        self._n_modes: tuple[int, ...] = (
            (1,) * numbers[0] if nufft_type == 3 else tuple(numbers)
        )
        self._tol = min(max(rounding, eps), _LOOSEST)
        is_negative = nufft_type == 2 if isign is None else isign < 0
        # Our forward transform is negative. Type 1 is its adjoint, and so positive.
        self._negates_points = is_negative == (nufft_type == 1)
        self._operator: Operator | None = None
        self._shapes: tuple[tuple[int, ...], tuple[int, ...]] | None = None
        """Of one input and one output of our forward transform, once there are points."""

    @property
    def type(self) -> int:
        """1, 2 or 3."""
        return self._type

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the data."""
        return np.dtype(self._dtype)

    @property
    def dim(self) -> int:
        """The number of axes."""
        return len(self._n_modes)

    @property
    def n_modes(self) -> tuple[int, ...]:
        """The modes along each axis; ones for type 3."""
        return self._n_modes

    @property
    def n_trans(self) -> int:
        """The number of transforms in one execution."""
        return self._n_trans

    def setpts(
        self,
        x: Any = None,
        y: Any = None,
        z: Any = None,
        s: Any = None,
        t: Any = None,
        u: Any = None,
    ) -> None:
        """Copies the points, in radians, and for type 3 the frequencies."""
        self._shapes = None
        points = self._stacked("xyz", (x, y, z))
        device = self._options.device or library_of("x", x).place(x)
        positions = None
        if self._type == 3:
            positions, points = points, self._stacked("stu", (s, t, u))
        if self._negates_points:
            points = -points
        try:
            if isinstance(self._operator, Nufft):
                self._operator.set_points(points)
            elif math.prod(self._n_modes) > 0:
                self._operator = self._planned(positions, points, device)
        except ValueError as error:
            raise RuntimeError(str(error)) from None
        inputs = self._n_modes if positions is None else (len(positions),)
        self._shapes = inputs, (len(points),)

    def execute(self, data: Array, out: Array | None = None) -> Array:
        """The transform of `data`, in `out` or in a new array of the same kind."""
        return self._execute(data, out, self._type != 1)

    def execute_adjoint(self, data: Array, out: Array | None = None) -> Array:
        """The adjoint of `execute`, which has the other sign."""
        return self._execute(data, out, self._type == 1)

    def _stacked(self, names: str, columns: Sequence[Any]) -> Any:
        """[points, axes], from one vector for each axis."""
        for name, column in zip(names[: self.dim], columns, strict=False):
            if column is None:
                raise RuntimeError(f"`{name}` is missing")
            library_of(name, column)
            dtype_name(name, column.dtype, (real_part(self._dtype),))
            if column.ndim != 1 or column.shape != columns[0].shape:
                raise RuntimeError(
                    f"`{name}` has shape {tuple(column.shape)}, but must be a vector, "
                    "as long as the other coordinates"
                )
        return library_of(names[0], columns[0]).module.stack(columns[: self.dim], 1)

    def _planned(self, positions: Any, points: Any, device: object) -> Operator:
        settings: dict[str, Any] = {
            "batch": self._n_trans,
            "dtype": self._dtype,
            "device": device,
        }
        tol = self._tol
        while True:
            try:
                if positions is None:
                    return Nufft(
                        points, self._n_modes, units="radians", tol=tol, **settings
                    )
                return Type3(positions, points, tol=tol, **settings)
            except ValueError:
                if (
                    not self._options.allows_coarser
                    or tol >= _ALWAYS_REACHABLE[self._dtype]
                ):
                    raise
                tol *= 2

    def _check(self, name: str, array: Any, shape: tuple[int, ...]) -> None:
        library_of(name, array)
        dtype_name(name, array.dtype, (self._dtype,))
        batched = (self._n_trans, *shape)
        if array.shape != batched and not (self._n_trans == 1 and array.shape == shape):
            raise RuntimeError(
                f"`{name}` has shape {tuple(array.shape)}, but must have shape {batched}"
            )

    def _execute(self, data: Any, out: Any, is_forward: bool) -> Any:
        if self._shapes is None:
            raise RuntimeError("the plan has no points: call `setpts` first")
        given, made = self._shapes if is_forward else self._shapes[::-1]
        library = library_of("data", data)
        if out is not None:
            is_read_only = isinstance(out, np.ndarray) and not out.flags.writeable
            if is_read_only or not library_of("out", out).is_plain(out):
                raise TypeError("`out` must be writable and in row-major order")
        self._check("data", data, given)
        if out is None:
            out = library.empty(data, (*data.shape[: -len(given)], *made), self._dtype)
        self._check("out", out, made)
        source, target = (
            data.reshape(self._n_trans, *given),
            out.reshape(self._n_trans, *made),
        )

        has_fft_order = self._options.has_fft_order and self._type != 3
        axes = tuple(range(1, self.dim + 1))
        if self._operator is None:
            target[...] = 0  # A sum over no modes.
        elif is_forward:
            centred = (
                library.module.fft.fftshift(source, axes) if has_fft_order else source
            )
            self._operator.forward(centred, target)
        elif has_fft_order:
            target[...] = library.module.fft.ifftshift(
                self._operator.adjoint(source), axes
            )
        else:
            self._operator.adjoint(source, target)
        return out
