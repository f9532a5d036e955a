"""Density weights and coil maps."""

import math
from collections.abc import Sequence
from typing import Any

from . import _core
from ._arguments import (
    COMPLEX,
    REAL,
    CommonArguments,
    FieldOfView,
    MapMethod,
    Units,
    count,
    flattened,
    optional_count,
)
from ._arrays import NUMPY, Array, dtype_name, find_library, library_of


def density(
    points: Any,
    shape: Sequence[int],
    *,
    units: Units,
    field_of_view: FieldOfView = None,
    iterations: int = 10,
    dtype: Any = "float32",
    device: object = None,
    memory: int | None = None,
    reproducible: bool = False,
) -> Any:
    """Each sample's share of k-space, so that Aᴴ W A is near the identity.

    For `points` of shape [spokes, readout, axes] the result is [spokes, readout]. It is the
    same kind of array, and by default is computed where they are. The `iterations` are
    those of Pipe and Menon's method. The other arguments are as for `Nufft`.
    """
    library = find_library(points) or NUMPY
    device = library.place(points) if device is None else device
    common = CommonArguments.of(
        points, shape, units, field_of_view, device, memory, reproducible
    )
    name = dtype_name("dtype", dtype, REAL)
    weights = library.empty(points, (math.prod(common.sample_shape),), name)
    _core.density(
        common, count("iterations", iterations), weights, library.stream(points)
    )
    return weights.reshape(common.sample_shape)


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
    sets: int | None = None,
    device: object = None,
    memory: int | None = None,
    reproducible: bool = False,
) -> Array:
    """Maps [coils, *shape] from the centre of k-space. Their root sum of squares is 1.

    It is a ValueError if the centre has too many gaps, or if the object is wider than the
    field of view and `sets` is not given.

    Args:
        samples: [coils, samples], or the coils and then the points' axes of samples;
            complex64 or complex128.
        points: [samples, axes], or with several axes of samples: [spokes, readout, axes].
        shape, units, field_of_view, memory, reproducible: As for `Nufft`.
        calibration: The length of the central region; by default 24, and 20 in 3D.
        threshold: ESPIRiT's share of the largest singular value below which all is
            noise; by default 0.02.
        crop: ESPIRiT's maps are zero where the eigenvalue is lower; by default nowhere.
        sets: Adds a first axis of this many sets, as `Sense` takes them.
        device: By default, where the samples are.
    """
    given: Any = samples
    library = library_of("samples", given)
    dtype = dtype_name("samples", given.dtype, COMPLEX)
    device = library.place(given) if device is None else device
    common = CommonArguments.of(
        points, shape, units, field_of_view, device, memory, reproducible
    )
    if given.ndim < 2:
        raise ValueError(
            f"`samples` has shape {tuple(given.shape)}, but must be [coils, samples]"
        )
    settings = {
        "method": method,
        "calibration": optional_count("calibration", calibration),
        "threshold": threshold,
        "crop": crop,
        "sets": optional_count("sets", sets),
    }
    leading = (len(given),) if sets is None else (count("sets", sets), len(given))
    maps: Array = library.empty(given, (*leading, *common.shape), dtype)
    rows = flattened("samples", library.plain(given), common.sample_shape, 1)
    _core.coil_maps(common, settings, rows, maps, library.stream(given))
    return maps
