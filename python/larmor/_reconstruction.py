"""The reconstruction of one image from arrays: in one call, or prepared for many."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from . import _core
from ._arguments import (
    COMPLEX,
    CommonArguments,
    FieldOfView,
    Method,
    SignalModel,
    Units,
    flattened,
    method_name,
    optional_count,
    optional_on_host,
    real_part,
)
from ._arrays import Array, dtype_name, library_of, on_host
from ._results import ImageAndNotes, Note, report


class Settings(NamedTuple):
    """All that a reconstruction takes besides its samples."""

    common: CommonArguments
    model: SignalModel
    method: str | None
    strength: float
    iterations: int | None
    weights: NDArray[Any] | None
    maps: NDArray[Any] | None
    map_method: str | None
    sets: int | None
    noise: NDArray[Any] | None
    virtual_coils: int | None
    readout_length: int | None

    @classmethod
    def of(
        cls,
        common: CommonArguments,
        model: SignalModel,
        dtype: str,
        *,
        method: Method | None,
        strength: float,
        iterations: int | None,
        weights: Any,
        maps: Any,
        sets: int | None,
        noise: Any,
        virtual_coils: int | None,
        correct_delays: bool,
        readout_length: int | None,
    ) -> "Settings":
        if bool(correct_delays) != (readout_length is not None):
            raise ValueError("`correct_delays` and `readout_length` go together")
        map_method, maps = (maps, None) if isinstance(maps, str) else (None, maps)
        weights = optional_on_host("weights", weights, real_part(dtype))
        return cls(
            common=common,
            model=model.flattened(common.sample_shape),
            method=method_name(method),
            strength=strength,
            iterations=optional_count("iterations", iterations),
            weights=flattened("weights", weights, common.sample_shape),
            maps=optional_on_host("maps", maps, dtype),
            map_method=map_method,
            sets=optional_count("sets", sets),
            noise=optional_on_host("noise", noise, dtype),
            virtual_coils=optional_count("virtual_coils", virtual_coils),
            readout_length=optional_count("readout_length", readout_length),
        )


def _image(run: Callable[..., ImageAndNotes], samples: Array, dtype: str) -> Array:
    """What `run` makes of the samples, in their library and where they are."""
    library = library_of("samples", samples)
    image: Array
    image, notes = run(
        library.plain(samples),
        lambda shape: library.empty(samples, tuple(shape), dtype),
        library.stream(samples),
    )
    report((Note(**fields) for fields in notes), stacklevel=3)
    return image


def reconstruct(
    samples: Array,
    points: Any,
    shape: Sequence[int],
    *,
    units: Units,
    field_of_view: FieldOfView = None,
    method: Method | None = None,
    strength: float = 1.0,
    iterations: int | None = None,
    weights: Any = None,
    maps: Any = None,
    sets: int | None = None,
    noise: Any = None,
    virtual_coils: int | None = None,
    correct_delays: bool = False,
    readout_length: int | None = None,
    field: Any = None,
    times: Any = None,
    decay: Any = None,
    frames: Any = None,
    basis: Any = None,
    device: object = None,
    memory: int | None = None,
    reproducible: bool = False,
) -> Array:
    """An image from samples. It finds the weights, maps and penalty that it is not given.

    It refuses units that cannot be right for the shape, and warns of samples beyond the
    shape's k-space, which it leaves out. The logger "larmor" reports its choices at the
    level INFO. Ctrl-C stops it at the next iteration.

    Args:
        samples: [coils, samples] or [samples], complex64 or complex128.
        points: [samples, axes]. The samples may have several axes, as in
            [spokes, readout, axes]. `samples`, `weights`, `times` and `frames` then have
            the same ones in the same order, or are flat.
        shape, units, field_of_view, memory, reproducible: As for `Nufft`.
        method: By default "dct", or "temporal-dct" with frames and no basis.
        strength: Multiplies the penalty that the data suggest; 2 is visibly smoother.
        iterations: The most; by default 100.
        weights: One for each sample, in place of `density`'s. Zero rejects a sample.
        maps: [coils, *shape] or [sets, coils, *shape], or how to estimate them:
            "espirit", "nlinv" or "low-resolution".
        sets: Of estimated maps. By default one, and a second where the object is wider
            than the field of view.
        noise: [coils, samples] without signal, to whiten the coils with.
        virtual_coils: The most coils after compression; 16 where maps are estimated.
        correct_delays: Estimates the gradient delays of a radial scan, and applies them.
        readout_length: The samples in one spoke, for `correct_delays`.
        field, times, decay, frames, basis: As for `Sense`.
        device: By default, where the samples are.
    """
    given: Any = samples
    library = library_of("samples", given)
    dtype = dtype_name("samples", given.dtype, COMPLEX)
    device = library.place(given) if device is None else device
    settings = Settings.of(
        CommonArguments.of(
            points, shape, units, field_of_view, device, memory, reproducible
        ),
        SignalModel.of(field, times, decay, frames, basis, dtype),
        dtype,
        method=method,
        strength=strength,
        iterations=iterations,
        weights=weights,
        maps=maps,
        sets=sets,
        noise=noise,
        virtual_coils=virtual_coils,
        correct_delays=correct_delays,
        readout_length=readout_length,
    )
    return _image(partial(_core.reconstruct, settings), samples, dtype)


class PreparedReconstruction:
    """What `prepare` returns. Call it with the samples of each frame.

    Its images share their coil maps, scale and phase reference, so they can be
    subtracted and divided. If estimated maps stop fitting, as when the subject moves,
    it estimates them again. Calls from several threads run one at a time.
    """

    def __init__(self, prepared: _core.Prepared, dtype: str) -> None:
        self._prepared, self._dtype = prepared, dtype

    def __call__(self, samples: Array) -> Array:
        """The image of `samples`, which have the shape and dtype of the first ones."""
        given: Any = samples
        library_of("samples", given)
        dtype = dtype_name("samples", given.dtype, (self._dtype,))
        return _image(self._prepared.run, samples, dtype)


def prepare(
    samples: Any,
    points: Any,
    shape: Sequence[int],
    *,
    units: Units,
    field_of_view: FieldOfView = None,
    method: Method | None = None,
    strength: float = 1.0,
    iterations: int | None = None,
    weights: Any = None,
    maps: Any = None,
    sets: int | None = None,
    noise: Any = None,
    virtual_coils: int | None = None,
    correct_delays: bool = False,
    readout_length: int | None = None,
    field: Any = None,
    times: Any = None,
    decay: Any = None,
    frames: Any = None,
    basis: Any = None,
    device: object = None,
    memory: int | None = None,
    reproducible: bool = False,
) -> PreparedReconstruction:
    """Does once what a stream of frames with the same points shares.

    That is the weights, the plans and the step; and from `samples`, such as the first
    frame's, any delays, compression and maps. The arguments are those of `reconstruct`.
    It keeps a copy of what it needs of them.
    """
    library = library_of("samples", samples)
    dtype = dtype_name("samples", samples.dtype, COMPLEX)
    device = library.place(samples) if device is None else device
    settings = Settings.of(
        CommonArguments.of(
            points, shape, units, field_of_view, device, memory, reproducible
        ),
        SignalModel.of(field, times, decay, frames, basis, dtype),
        dtype,
        method=method,
        strength=strength,
        iterations=iterations,
        weights=weights,
        maps=maps,
        sets=sets,
        noise=noise,
        virtual_coils=virtual_coils,
        correct_delays=correct_delays,
        readout_length=readout_length,
    )
    prepared = _core.Prepared(settings, on_host("samples", samples, dtype))
    return PreparedReconstruction(prepared, dtype)
