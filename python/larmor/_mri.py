"""Density weights, coil maps and the whole reconstruction."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from . import _core
from ._arguments import (
    COMPLEX,
    REAL,
    FieldOfView,
    Model,
    Scan,
    Units,
    optional_count,
    optional_on_host,
    real_part,
)
from ._arrays import NUMPY, Array, dtype_name, find_library, library_of

Method = Literal[
    "gridding", "sense", "wavelet", "tv", "temporal-tv", "locally-low-rank"
]
MapMethod = Literal["espirit", "low-resolution"]


def density(
    points: Any,
    shape: Sequence[int],
    *,
    units: Units,
    field_of_view: FieldOfView = None,
    dtype: Any = "float32",
    device: object = None,
    memory: int | None = None,
    reproducible: bool = False,
) -> Any:
    """Each sample's share of k-space, so that Aᴴ W A is near the identity.

    The result is the same kind of array as `points`, and by default is computed where
    they are. The other arguments are as for `Nufft`.
    """
    library = find_library(points) or NUMPY
    device = library.place(points) if device is None else device
    scan = Scan.of(points, shape, units, field_of_view, device, memory, reproducible)
    name = dtype_name("dtype", dtype, REAL)
    weights = library.empty(points, scan.points.shape[:1], name)
    _core.density(scan, weights, library.stream(points))
    return weights


def coil_maps(
    samples: Array,
    points: Any,
    shape: Sequence[int],
    *,
    units: Units,
    field_of_view: FieldOfView = None,
    method: MapMethod = "espirit",
    calibration: int | None = None,
    threshold: float | None = None,
    crop: float | None = None,
    device: object = None,
    memory: int | None = None,
    reproducible: bool = False,
) -> Array:
    """Maps [coils, *shape] from the centre of k-space. Their root sum of squares is 1 or 0.

    Args:
        samples: [coils, samples], complex64 or complex128.
        points, shape, units, field_of_view, memory, reproducible: As for `Nufft`.
        calibration: The length of the central region; by default 24, and 20 in 3D.
        threshold: ESPIRiT's share of the largest singular value below which all is
            noise; by default 0.02.
        crop: ESPIRiT's maps are zero where the eigenvalue is lower; by default 0.8.
        device: By default, where the samples are.
    """
    given: Any = samples
    library = library_of("samples", given)
    dtype = dtype_name("samples", given.dtype, COMPLEX)
    device = library.place(given) if device is None else device
    scan = Scan.of(points, shape, units, field_of_view, device, memory, reproducible)
    if given.ndim != 2:
        raise ValueError(
            f"`samples` has shape {tuple(given.shape)}, but must be [coils, samples]"
        )
    settings = {
        "method": method,
        "calibration": optional_count("calibration", calibration),
        "threshold": threshold,
        "crop": crop,
    }
    maps: Array = library.empty(given, (len(given), *scan.shape), dtype)
    _core.coil_maps(scan, settings, library.plain(given), maps, library.stream(given))
    return maps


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

    The logger "larmor" reports its choices at the level INFO. Ctrl-C stops it at the
    next iteration.

    Args:
        samples: [coils, samples] or [samples], complex64 or complex128.
        points, shape, units, field_of_view, memory, reproducible: As for `Nufft`.
        method: By default "wavelet"; "temporal-tv" with frames, and "locally-low-rank"
            with a basis.
        strength: Multiplies the penalty that the data suggest; 2 is visibly smoother.
        iterations: The most; by default 100.
        weights: One for each sample, in place of `density`'s. Zero rejects a sample.
        maps: [coils, *shape], or how to estimate them: "espirit" or "low-resolution".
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
    if bool(correct_delays) != (readout_length is not None):
        raise ValueError("`correct_delays` and `readout_length` go together")
    map_method, maps = (maps, None) if isinstance(maps, str) else (None, maps)
    settings = {
        "method": method,
        "strength": strength,
        "iterations": optional_count("iterations", iterations),
        "weights": optional_on_host("weights", weights, real_part(dtype)),
        "maps": optional_on_host("maps", maps, dtype),
        "map_method": map_method,
        "noise": optional_on_host("noise", noise, dtype),
        "virtual_coils": optional_count("virtual_coils", virtual_coils),
        "correct_delays": optional_count("readout_length", readout_length),
    }
    pixels, lengths, summary, has_doubtful_maps = _core.reconstruct(
        Scan.of(points, shape, units, field_of_view, device, memory, reproducible),
        Model.of(field, times, decay, frames, basis, dtype),
        settings,
        library.plain(given),
        library.stream(given),
    )
    logging.getLogger("larmor").info("%s", summary)
    if has_doubtful_maps:
        warnings.warn(
            "the centre of k-space has too many gaps to estimate coil maps from; "
            "give `maps` from a calibration scan",
            stacklevel=2,
        )
    image: Array = library.moved(
        np.frombuffer(pixels, dtype).reshape(lengths), given, dtype
    )
    return image
