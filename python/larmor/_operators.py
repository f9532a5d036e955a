"""Planned linear operators."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._arguments import (
    COMPLEX,
    REAL,
    CommonArguments,
    FieldOfView,
    SignalModel,
    Units,
    as_rows,
    flat_rows,
    flattened,
    optional_count,
    real_part,
    rows_in_place,
)
from ._arrays import NUMPY, Array, dtype_name, find_library, library_of, on_host
from ._devices import device_name
from ._results import received

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


class Operator:
    """A linear map A on one device. Threads may share it.

    Arrays must have its dtype, and may have any strides. Contiguous ones on its device
    are used where they are, in the order of their library's current stream. Those on
    the host are copied to a GPU and back. A copy or a pickle of it is planned anew.
    """

    def __init__(
        self, common: CommonArguments, dtype: str, tol: float | None, maps: Any = None
    ) -> None:
        self._dtype, self._tol = dtype, tol
        rows = flat_rows(common.points)
        self._plan = self._make_plan(common._replace(points=rows), maps)
        # The plan has the points, so that they are not held twice.
        self._common = common._replace(points=np.empty(0))
        self._read_shapes(common.sample_shape)

    def _make_plan(self, common: CommonArguments, maps: Any) -> _core.Plan:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        dtypes = "float64", real_part(self._dtype), self._dtype
        contents = [
            array and received(array, dtype)
            for array, dtype in zip(self._plan.contents(), dtypes, strict=True)
        ]
        return {**self.__dict__, "_plan": contents}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        points, weights, maps = state["_plan"]
        common = self._common._replace(
            points=points, device=device_name(self._common.device)
        )
        self._plan = self._make_plan(common, maps)
        self.set_weights(weights)

    def _read_shapes(self, sample_shape: tuple[int, ...]) -> None:
        self._input_shape, self._output_shape = map(tuple, self._plan.shapes())
        self._sample_shape, self._leading_axes = (
            sample_shape,
            len(self._output_shape) - 1,
        )
        if len(sample_shape) > 1:
            self._output_shape = self._output_shape[:-1] + sample_shape

    def _flat(self, argument: str, y: Any) -> Any:
        """A contiguous `y`, with the one axis of samples that the plan takes."""
        if len(self._sample_shape) == 1:
            return y
        return flattened(argument, y, self._sample_shape, self._leading_axes)

    def _forward(self, x: Any, out: Any, stream: int | None) -> None:
        self._plan.forward(x, self._flat("out", out), stream)

    def _adjoint(self, y: Any, out: Any, stream: int | None) -> None:
        self._plan.adjoint(self._flat("y", y), out, stream)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of x."""
        return self._input_shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of y."""
        return self._output_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """complex64 or complex128."""
        return np.dtype(self._dtype)

    @property
    def device(self) -> str:
        """Where it runs."""
        return self._plan.device()

    def forward(self, x: Array, out: Array | None = None) -> Array:
        """A x, in `out` or in a new array of the same kind as `x`."""
        return self._apply(self._forward, "x", x, out, self._output_shape)

    def adjoint(self, y: Array, out: Array | None = None) -> Array:
        """Aᴴ y, with no weights and no scaling."""
        return self._apply(self._adjoint, "y", y, out, self._input_shape)

    def normal(self, x: Array, out: Array | None = None) -> Array:
        """Aᴴ W A x, by Toeplitz embedding where that is faster. The first call plans it."""
        return self._apply(self._plan.normal, "x", x, out, self._input_shape)

    def set_weights(self, weights: Any) -> None:
        """Copies the W of `normal`: one weight for each sample, or None for 1."""
        if weights is not None:
            weights = on_host("weights", weights, real_part(self._dtype))
        if len(self._sample_shape) > 1:
            weights = flattened("weights", weights, self._sample_shape)
        self._plan.set_weights(weights)

    def linear_operator(self) -> "LinearOperator":
        """A as a matrix on flattened NumPy arrays, for SciPy's solvers."""
        from scipy.sparse.linalg import LinearOperator

        def flat(apply: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
            return lambda x: apply(np.asarray(x, self.dtype).reshape(shape)).ravel()

        return LinearOperator(
            (math.prod(self._output_shape), math.prod(self._input_shape)),
            matvec=flat(self.forward, self._input_shape),
            rmatvec=flat(self.adjoint, self._output_shape),
            dtype=self.dtype,
        )

    def _apply(
        self,
        method: Callable[[Any, Any, int | None], None],
        argument: str,
        x: Array,
        out: Any,
        shape: tuple[int, ...],
    ) -> Array:
        library = library_of(argument, x)
        if out is None:
            result = library.empty(x, shape, self._dtype)
        elif type(library_of("out", out)) is not type(library):
            raise TypeError(f"`out` must be a {library.name} array, as `{argument}` is")
        elif library.is_plain(out):
            result = out
            library.mark_written(out)
        else:
            dtype = dtype_name("out", out.dtype, (self._dtype,))
            result = library.empty(out, tuple(out.shape), dtype)
        try:
            method(library.plain(x), result, library.stream(x))
        except BufferError as error:
            raise TypeError(f"`{argument}` or `out` cannot be used: {error}") from None
        if out is not None and out is not result:
            out[...], result = result, out
        return result  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return (
            f"<larmor.{type(self).__name__} from {self._input_shape} "
            f"to {self._output_shape}, {self._dtype} on {self.device}>"
        )


class _Transform(Operator):
    """Between images of a shape and the samples at some points."""

    _is_stack = False

    def __init__(
        self,
        points: Any,
        shape: Sequence[int],
        *,
        units: Units,
        field_of_view: FieldOfView = None,
        batch: int | None = None,
        tol: float | None = None,
        dtype: Any = "complex64",
        device: object = "cpu",
        memory: int | None = None,
        reproducible: bool = False,
    ) -> None:
        name = dtype_name("dtype", dtype, COMPLEX)
        in_place = not self._is_stack
        common = CommonArguments.of(
            points, shape, units, field_of_view, device, memory, reproducible, in_place
        )
        self._batch = optional_count("batch", batch)
        super().__init__(common, name, tol)

    def _make_plan(self, common: CommonArguments, maps: None) -> _core.Plan:
        is_double = self._dtype == "complex128"
        stream = library_of("points", common.points).stream(common.points)
        return _core.Plan.nufft(
            common, is_double, self._tol, self._batch, self._is_stack, stream
        )


class Nufft(_Transform):
    """The non-uniform FFT: y[m] = Σ x[n] exp(-i k[m] · (n - N // 2)), k in radians.

    Args:
        points: [samples, axes]. Column a goes with the image's axis a. Those on the
            plan's GPU stay there. With several axes of samples, as in
            [spokes, readout, axes], y has those too, or is given flat.
        shape: One to three lengths.
        units: The edge of k-space is at ±π for "radians", ±0.5 for "cycles-per-pixel",
            ±N/2 for "cycles-per-fov" and ±N / (2 field_of_view) for "cycles-per-metre".
        field_of_view: In metres, for all axes or for each.
        batch: Adds a first axis of this length to x and y.
        tol: The relative error; by default 1e-4 for complex64 and 1e-9 for complex128.
        dtype: complex64 or complex128.
        device: "cpu", "cuda", "cuda:N", "opencl", "opencl:N" or "best".
        memory: The most bytes to take on the device; by default what it has free.
        reproducible: Gives the same bits on every run.
    """

    def set_points(self, points: Any) -> None:
        """Moves the plan to other points, of any number, in the same units.

        Points on its GPU stay there.
        Any weights stay until `set_weights` replaces them.
        """
        library = find_library(points) or NUMPY
        if library.place(points) == self.device != "cpu":
            dtype_name("points", points.dtype, REAL)
            rows, stream = library.plain(as_rows(points)), library.stream(points)
        else:
            rows, stream = as_rows(on_host("points", points, np.float64)), None
        self._plan.set_points(flat_rows(rows), stream)
        self._read_shapes(tuple(rows.shape[:-1]))


class StackedNufft(_Transform):
    """`Nufft` for a 3D stack of stars or spirals, which it transforms several times as fast.

    The arguments are the same. Points that are no stack are a ValueError, which says why.
    `Sense` and `reconstruct` recognise a stack by themselves.
    """

    _is_stack = True


class Type3(Operator):
    """From scattered values to scattered frequencies: y[m] = Σ x[j] exp(-i k[m] · p[j]).

    Time and memory grow with the product of the two clouds' extents along each axis.

    Args:
        positions: p, as [values, axes], with one to three axes.
        frequencies: k, as [samples, axes], in radians per unit of the positions.
            If both are on the plan's GPU, it plans from them there.
        batch, tol, dtype, device, memory, reproducible: As for `Nufft`.
    """

    def __init__(
        self,
        positions: Any,
        frequencies: Any,
        *,
        batch: int | None = None,
        tol: float | None = None,
        dtype: Any = "complex64",
        device: object = "cpu",
        memory: int | None = None,
        reproducible: bool = False,
    ) -> None:
        name = dtype_name("dtype", dtype, COMPLEX)
        self._batch = optional_count("batch", batch)
        given = {"positions": positions, "frequencies": frequencies}
        clouds = [rows_in_place(*cloud) for cloud in given.items()]
        if len({(type(x), x.dtype, library_of("x", x).place(x)) for x in clouds}) > 1:
            clouds = [as_rows(on_host(*cloud, np.float64)) for cloud in given.items()]
        # The plan keeps no points, and a pickle needs them. Copying them where they are
        # spares each plan on a GPU a transfer to the host.
        self._clouds = [library_of("x", cloud).copied(cloud) for cloud in clouds]
        common = CommonArguments.of(
            (), (), "radians", None, device, memory, reproducible
        )
        super().__init__(common, name, tol)

    def __getstate__(self) -> dict[str, Any]:
        clouds = [on_host("x", cloud, np.float64) for cloud in self._clouds]
        return {**super().__getstate__(), "_clouds": clouds}

    def _make_plan(self, common: CommonArguments, maps: None) -> _core.Plan:
        positions, frequencies = self._clouds
        return _core.Plan.type3(
            common._replace(points=frequencies),
            positions,
            self._dtype == "complex128",
            self._tol,
            self._batch,
            library_of("positions", positions).stream(positions),
        )


class Sense(Operator):
    """From an image to the samples of all coils: y[c] = F (maps[c] x).

    Args:
        points, units, field_of_view, tol, memory, reproducible: As for `Nufft`.
        maps: [coils, *shape], which the plan copies. Their dtype becomes its own.
            With [sets, coils, *shape], x has an axis of sets just before the shape, and
            y[c] = F Σ maps[s, c] x[s].
        device: By default, where the maps are.
        field, times, decay: The off-resonance of each pixel in Hz, the time of each
            sample in seconds, and optionally R2* in 1/s. They multiply a pixel's signal
            by exp(-(decay + 2πi field) times).
        frames: The frame of each sample, counted from 0. x is then [frames, *shape].
        basis: [frames, components]. x is then [components, *shape].
    """

    def __init__(
        self,
        points: Any,
        maps: Any,
        *,
        units: Units,
        field_of_view: FieldOfView = None,
        tol: float | None = None,
        device: object = None,
        memory: int | None = None,
        reproducible: bool = False,
        field: Any = None,
        times: Any = None,
        decay: Any = None,
        frames: Any = None,
        basis: Any = None,
    ) -> None:
        library = library_of("maps", maps)
        dtype = dtype_name("maps", maps.dtype, COMPLEX)
        device = library.place(maps) if device is None else device
        points = on_host("points", points, np.float64)
        has_sets = points.ndim >= 2 and maps.ndim == points.shape[-1] + 2
        shape = maps.shape[2 if has_sets else 1 :]
        common = CommonArguments.of(
            points, shape, units, field_of_view, device, memory, reproducible
        )
        if common.points.ndim >= 2 and common.points.shape[-1] != len(common.shape):
            raise ValueError(
                f"`maps` has shape {tuple(maps.shape)}, but must have an axis of coils "
                f"and one for each column of `points`, of shape {common.points.shape}"
            )
        model = SignalModel.of(field, times, decay, frames, basis, dtype)
        self._model = copy.deepcopy(model.flattened(common.sample_shape))
        super().__init__(common, dtype, tol, maps)

    def _make_plan(self, common: CommonArguments, maps: Any) -> _core.Plan:
        library = library_of("maps", maps)
        return _core.Plan.sense(
            common, self._model, self._tol, library.plain(maps), library.stream(maps)
        )
