"""Scans in files or arrays. What they mean is for the library to decide."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arguments import (
    COMPLEX,
    REAL,
    FieldOfView,
    MapMethod,
    Method,
    Units,
    count,
    method_name,
    optional_count,
)
from ._arrays import NUMPY, dtype_name, find_library, on_host
from ._devices import device_name
from ._results import ArrayAndNotes, Note, received, report

Path = str | os.PathLike[str]

Source = Path | ArrayLike
"""FILE or FILE:NAME, or an array, which is taken as if NumPy had saved it."""

Delays = Literal["estimate"] | float | Sequence[float] | None


@dataclass(frozen=True, kw_only=True)
class Axis:
    """An axis along which a scan's images are stacked.

    Its kind is "slice", "echo", "repetition", "phase" or "set", or "unknown" where the
    file does not say.
    """

    kind: str
    length: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Geometry:
    """Where a scan's voxels are.

    Attributes:
        voxel_size: Along x, y and z or the slices, in metres.
        affine: NIfTI's 4 x 4 matrix, from the indices [x, y, z or slice, 1] to millimetres
            towards the patient's right, anterior and superior. None if the scan does
            not say where it lies.
    """

    voxel_size: tuple[float, float, float]
    affine: NDArray[np.float64] | None


class Scan:
    """A stack of images to reconstruct. `read_scan` makes it.

    Its samples stay in the file until they are needed. Its arrays are NumPy's. Calls
    from several threads run one at a time.

    Attributes:
        axes: Those along which its images are stacked, slowest first.
        shape: Of one image.
        encoded_shape: Of the image that is solved for, and of a coil map. Where the
            samples are oversampled it is larger than `shape`, which is its central part.
        coil_count: The number of coils.
        geometry: None if the field of view is not known.
        notes: What was found in the file or chosen for it.
    """

    def __init__(self, scan: _core.Scan) -> None:
        self._scan = scan
        self.axes = tuple(Axis(kind=kind, length=n) for kind, n in scan.axes())
        self.shape = tuple(scan.shape())
        self.encoded_shape = tuple(scan.encoded_shape())
        self.coil_count = scan.coil_count()
        self.geometry = _geometry(scan)
        self.notes = tuple(Note(**fields) for fields in scan.notes())

    @cached_property
    def samples(self) -> NDArray[np.complex64]:
        """[axes..., coils, readouts, readout], as they are stored, and not whitened.

        Those of an echo-planar scan have their phase corrected. The first use reads them all. It is a ValueError if the images have different
        numbers of samples.
        """
        return _read_only(self._scan.samples(), "complex64")

    @cached_property
    def trajectory(self) -> NDArray[np.float64]:
        """[readouts, readout, coordinates], after the `axes` if the images differ in it.

        Its units are "cycles-per-fov", for an image of the `encoded_shape`.
        """
        return _read_only(self._scan.trajectory(), "float64")

    @cached_property
    def noise(self) -> NDArray[np.complex64] | None:
        """[coils, samples]: the noise scan, if it has one that can whiten the coils."""
        noise = self._scan.noise()
        return None if noise is None else _read_only(noise, "complex64")

    @cached_property
    def calibration(self) -> NDArray[np.complex64] | None:
        """[slices, scans, coils, x, y, z]: the calibration lines that are in no image.

        They are Cartesian k-space, with zeros where nothing was measured. An axis of one
        slice or one scan is left out. It is a ValueError if they are off the image's grid.
        """
        lines = self._scan.calibration()
        return None if lines is None else _read_only(lines, "complex64")

    def reconstruct(
        self,
        *,
        method: Method | None = None,
        strength: float = 1.0,
        iterations: int | None = None,
        maps: Source | None = None,
        map_method: MapMethod | None = None,
        sets: int | None = None,
        virtual_coils: int | None = None,
        delays: Delays = None,
        field: Source | None = None,
        field_units: Literal["hz", "radians-per-second"] = "hz",
        decay: Source | None = None,
        times: Source | None = None,
        dwell_time: float | None = None,
        echo_time: float | None = None,
        spokes_per_frame: int | None = None,
        bin_by: Source | None = None,
        bins: int | None = None,
        basis: Source | None = None,
        device: object = "best",
        memory: int | None = None,
        reproducible: bool = False,
    ) -> NDArray[np.complex64]:
        """All its images, [axes..., frames or components, *shape], as `larmor recon` writes
        them to .npy.

        The logger "larmor" reports its choices at the level INFO. Ctrl-C stops it at the
        next iteration or image.

        Args:
            method: By default "dct". With frames it is "temporal-dct", or
                "locally-low-rank" if they are echoes.
            strength: Multiplies the penalty that the data suggest; 2 is visibly smoother.
            iterations: The most; by default 100.
            maps: Coil maps, in place of estimated ones: for all images, for each, or for
                each slice.
            map_method: How to estimate them; by default "espirit".
            sets: How many sets of them. By default one, and a second where the object is
                wider than the field of view.
            virtual_coils: The most coils after compression; 16 where maps are estimated.
            delays: A radial scan's gradient delays: "estimate", or (x, y, xy) in
                samples. One number stands for both axes.
            field: A field map on the image's grid, in `field_units`. A positive field
                makes the phase fall with time.
            decay: A map of the decay rate R2*, in 1/s.
            times: The time in seconds of each sample, or of each position in a readout.
            dwell_time, echo_time: In place of `times`: the seconds from one sample to the
                next, by default the raw file's; and when a readout is nearest the centre
                of k-space, by default 0.
            spokes_per_frame: Makes a frame of every so many spokes or arms.
            bin_by, bins: Makes so many frames by a signal, such as breathing, that has a
                value for each spoke or arm.
            basis: [frames, components]. The result has its components in place of frames.
            device, memory, reproducible: As for `Nufft`.
        """
        for_maps = _map_keywords(
            map_method, sets, virtual_coils, delays, device, memory, reproducible
        )
        for_images = {
            "method": method_name(method),
            "strength": strength,
            "iterations": optional_count("iterations", iterations),
            "maps": _source("maps", maps),
            "field": _source("field", field),
            "field_units": field_units,
            "decay": _source("decay", decay),
            "times": _source("times", times),
            "dwell_time": dwell_time,
            "echo_time": echo_time,
            "spokes_per_frame": optional_count("spokes_per_frame", spokes_per_frame),
            "bin_by": _source("bin_by", bin_by),
            "bins": optional_count("bins", bins),
            "basis": _source("basis", basis),
        }
        return received(self._scan.reconstruct(for_maps, for_images), "complex64")

    def coil_maps(
        self,
        *,
        map_method: MapMethod | None = None,
        sets: int | None = None,
        virtual_coils: int | None = None,
        delays: Delays = None,
        device: object = "best",
        memory: int | None = None,
        reproducible: bool = False,
    ) -> NDArray[np.complex64]:
        """[axes..., coils, *encoded_shape], as `larmor maps` writes them to .npy.

        The arguments are as for `reconstruct`, which takes the result as its `maps`.
        `sets` adds an axis before the coils. Without it, an object that needs two sets
        is a ValueError.
        """
        keywords = _map_keywords(
            map_method, sets, virtual_coils, delays, device, memory, reproducible
        )
        return received(self._scan.coil_maps(keywords), "complex64")

    def write(self, images: ArrayLike, path: Path, *, bids: bool = False) -> None:
        """Writes an array like that of `reconstruct`, as `larmor recon -o` does.

        Args:
            path: Its extension gives the format. NIfTI gets the scan's geometry, and
                holds magnitudes unless the array is real.
            bids: Also writes a JSON with the echo and repetition times, beside NIfTI.
        """
        self._scan.write(
            on_host("images", images, np.complex64), os.fsdecode(path), bids
        )

    def write_dicom(
        self, images: ArrayLike, folder: Path, *, patient_details: bool = False
    ) -> None:
        """Writes their magnitudes as a DICOM series, marked as derived and for research.

        Args:
            folder: A new or empty one.
            patient_details: Adds the patient's name, number, date of birth and sex.
        """
        array = on_host("images", images, np.complex64)
        self._scan.write_dicom(array, os.fsdecode(folder), patient_details)

    def __repr__(self) -> str:
        parts = [f"{axis.kind}: {axis.length}" for axis in self.axes]
        parts += [f"shape: {self.shape}", f"coils: {self.coil_count}"]
        if self.geometry:
            lengths = (f"{1e3 * metres:.3g}" for metres in self.geometry.voxel_size)
            parts.append(f"voxels: {' x '.join(lengths)} mm")
        return f"<larmor.Scan {', '.join(parts)}>"


def read_scan(
    path: Source,
    *,
    trajectory: Source | None = None,
    units: Units | None = None,
    shape: int | Sequence[int] | None = None,
    shape_from_maps: Source | None = None,
    field_of_view: FieldOfView = None,
    third_column: Literal["kz", "weight"] | None = None,
    coordinate_axis: int | None = None,
    coil_axis: int | None = None,
    frame_axis: int | None = None,
    partition_axis: int | None = None,
    kspace_axes: Sequence[int] | None = None,
    readout_length: int | None = None,
    weights: Source | None = None,
    noise: Source | None = None,
    encoding: int | None = None,
    keep_incomplete: bool = False,
    gradient_delay: float | None = None,
) -> Scan:
    """Opens a Siemens or ISMRMRD file or an array of samples, as the command `larmor` does.

    The keywords are hints, for what the file does not say. Most scans need few or none,
    and a ValueError names the one that is missing. Wherever a file is taken, as FILE or
    FILE:NAME, an array will do, and is copied. Axes count from 0.

    Args:
        path: The samples.
        trajectory: Where they lie in k-space, or the Pulseq file that measured them.
        units: The trajectory's, as for `Nufft`. A cfl is in "cycles-per-fov", and ISMRMRD
            in what fits its header.
        shape: Of an image. One length stands for every axis.
        shape_from_maps: Coil maps whose shape the image takes, where neither `shape` nor
            a header gives it.
        field_of_view: In metres. One length stands for every axis, and a 2D scan's third
            is its thickness.
        third_column: What a third coordinate means in a 2D scan.
        coordinate_axis: The trajectory's axis that holds the coordinates.
        coil_axis: The samples' axis that holds the coils.
        frame_axis: The one that holds frames, which are solved for together.
        partition_axis: The one that holds the kz steps of a stack of stars or spirals
            with a 2D trajectory.
        kspace_axes: The two or three axes of Cartesian k-space that has no trajectory.
        readout_length: The samples in each spoke or arm.
        weights: Density weights, one for each sample.
        noise: A noise scan of the same coils, in place of the file's own: a raw file, or an
            array [coils, samples].
        encoding: The one whose images are meant, where a raw file has images of several
            kinds.
        keep_incomplete: Keeps a raw file's images that seem to be incomplete, as where
            the scan was stopped.
        gradient_delay: The seconds by which the gradients lag behind the receiver. By
            default it is estimated for echo-planar scans and a Pulseq sequence's spokes.
    """
    if path is None:
        raise TypeError("`path` is None, but must be a path or an array")
    hints = {
        "trajectory": _source("trajectory", trajectory),
        "units": units,
        "shape": _counts("shape", shape),
        "shape_from_maps": _source("shape_from_maps", shape_from_maps),
        "field_of_view": _numbers("field_of_view", field_of_view),
        "third_column": third_column,
        "coordinate_axis": optional_count("coordinate_axis", coordinate_axis),
        "coil_axis": optional_count("coil_axis", coil_axis),
        "frame_axis": optional_count("frame_axis", frame_axis),
        "partition_axis": optional_count("partition_axis", partition_axis),
        "kspace_axes": _counts("kspace_axes", kspace_axes),
        "readout_length": optional_count("readout_length", readout_length),
        "weights": _source("weights", weights),
        "noise": _source("noise", noise),
        "encoding": optional_count("encoding", encoding),
        "keep_incomplete": bool(keep_incomplete),
        "gradient_delay": gradient_delay,
    }
    scan = Scan(_core.Scan(_source("path", path), hints))
    report(scan.notes, stacklevel=2)
    return scan


def twix_to_ismrmrd(twix: Path, path: Path, *, trajectory: Path | None = None) -> None:
    """Writes a Siemens file's records as ISMRMRD, without the patient's details.

    Args:
        path: Ends in .h5 or .mrd.
        trajectory: The Pulseq file that measured them, for their trajectory and counters.
    """
    played = None if trajectory is None else os.fsdecode(trajectory)
    _core.Scan.convert(os.fsdecode(twix), played, os.fsdecode(path))


def _source(argument: str, source: Any) -> str | NDArray[Any] | None:
    if source is None:
        return None
    if isinstance(source, str | bytes | os.PathLike):
        # The file is opened again for its samples, perhaps after a change of directory.
        name = os.fsdecode(source)
        return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
    array = np.asarray((find_library(source) or NUMPY).to_host(source))
    dtype = array.dtype
    if dtype.kind in "biuf":
        dtype = np.result_type(dtype, np.float32)
    return on_host(argument, array, dtype_name(argument, dtype, REAL + COMPLEX))


def _counts(argument: str, values: Any) -> list[int] | None:
    if values is None:
        return None
    return [count(argument, n) for n in (values if np.iterable(values) else [values])]


def _numbers(argument: str, values: Any) -> list[float] | None:
    if values is None:
        return None
    return [float(value) for value in on_host(argument, values, np.float64).flat]


def _map_keywords(
    map_method: MapMethod | None,
    sets: int | None,
    virtual_coils: int | None,
    delays: Delays,
    device: object,
    memory: int | None,
    reproducible: bool,
) -> dict[str, Any]:
    numbers = None if isinstance(delays, str) else _numbers("delays", delays)
    return {
        "map_method": map_method,
        "sets": optional_count("sets", sets),
        "virtual_coils": optional_count("virtual_coils", virtual_coils),
        "delays": delays if numbers is None else ",".join(map(repr, numbers)),
        "device": device_name(device),
        "memory": optional_count("memory", memory),
        "reproducible": bool(reproducible),
    }


def _geometry(scan: _core.Scan) -> Geometry | None:
    voxel_size, affine = scan.voxel_size(), scan.affine()
    if voxel_size is None:
        return None
    return Geometry(
        voxel_size=voxel_size, affine=None if affine is None else np.array(affine)
    )


def _read_only(result: ArrayAndNotes, dtype: str) -> NDArray[Any]:
    """For a cached property. Writing to it would not change what is reconstructed."""
    array = received(result, dtype, stacklevel=4)
    array.flags.writeable = False
    return array
