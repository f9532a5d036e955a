import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import larmor
import numpy as np
import pytest
from sums import distance
from test_reconstruction import DOWN, MAPS, OBJECT, SAMPLES, SHAPE, K

RAW = Path(__file__).parents[2] / "tests" / "fixtures" / "files" / "ismrmrd.h5"
Y, POINTS = SAMPLES.reshape(2, 55, 64), K.reshape(55, 64, 2)
HINTS = {"trajectory": POINTS, "units": "radians", "shape": 32}
QUICK = {"method": "gridding", "device": "cpu", "reproducible": True}


def test_a_raw_file_describes_itself(caplog):
    with caplog.at_level(logging.INFO, "larmor"):
        scan = larmor.read_scan(RAW)
    assert scan.axes == (larmor.Axis(kind="slice", length=2),)
    assert (scan.shape, scan.coil_count) == ((4, 4), 2)
    assert (scan.samples.shape, scan.trajectory.shape) == ((2, 2, 2, 8), (2, 8, 2))
    assert repr(scan).startswith(
        "<larmor.Scan slice: 2, shape: (4, 4), coils: 2, voxels"
    )
    assert scan.notes and caplog.messages == [str(note) for note in scan.notes]


def test_a_siemens_scan_is_written_in_other_formats(tmp_path):
    scan = larmor.read_scan(RAW.with_name("twix.dat"))
    images = scan.reconstruct(**QUICK)
    larmor.twix_to_ismrmrd(RAW.with_name("twix.dat"), tmp_path / "scan.h5")
    assert np.array_equal(larmor.read_scan(tmp_path / "scan.h5").samples, scan.samples)

    scan.write(-abs(images), tmp_path / "a.nii", bids=True)
    assert np.fromfile(tmp_path / "a.nii", "f4", offset=352).max() < 0
    assert '"EchoTime": 0.004' in (tmp_path / "a.json").read_text()
    for folder, has_details in [("plain", False), ("named", True)]:
        scan.write_dicom(images, tmp_path / folder, patient_details=has_details)
        files = list((tmp_path / folder).iterdir())
        assert len(files) == 2 and (b"Zyxwv" in files[0].read_bytes()) == has_details
    with pytest.raises(ValueError, match="signs"):
        scan.write_dicom(-abs(images), tmp_path / "other")
    with pytest.raises(ValueError, match="images"):
        scan.write(images[0], tmp_path / "b.npy")


def test_a_noise_scan_may_be_an_array():
    noise = np.array([[1, -1, 1, -1], [3j, 3j, -3j, -3j]], "complex64")
    scan = larmor.read_scan(Y, noise=noise, **HINTS)
    assert np.array_equal(scan.noise, noise) and scan.calibration is None
    white = larmor.read_scan(Y / [[[1]], [[3]]], **HINTS)
    assert distance(scan.reconstruct(**QUICK), white.reconstruct(**QUICK)) < 1e-4
    with pytest.raises(ValueError, match="encoding=1"):
        larmor.read_scan(RAW, encoding=1)


def test_arrays_of_any_kind_are_copied(kind):
    samples = kind.of(Y)
    scan = larmor.read_scan(samples, **HINTS | {"trajectory": kind.of(POINTS)})
    samples[:] = 0
    assert np.array_equal(scan.samples, Y) and not scan.samples.flags.writeable
    assert np.allclose(scan.trajectory, POINTS * 16 / np.pi)
    assert scan.geometry is None and scan.noise is None
    image = scan.reconstruct(method="gridding", device=kind.device)
    assert image.dtype == "complex64" and distance(abs(image), OBJECT) < 0.1


def test_samples_stay_in_their_file_until_they_are_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", Y)
    np.savez("more.npz", k=POINTS, maps=MAPS)
    hints = HINTS | {"trajectory": Path("more.npz:k"), "field_of_view": 0.256}
    scan = larmor.read_scan("y.npy", **hints)
    np.save("y.npy", 2 * Y)
    monkeypatch.chdir(RAW.parent)
    assert np.array_equal(scan.samples, 2 * Y)
    assert scan.geometry.voxel_size[:2] == (0.008, 0.008)
    assert scan.geometry.affine is None
    image = scan.reconstruct(maps=tmp_path / "more.npz:maps", **QUICK)
    assert distance(image, 2 * OBJECT) < 0.1


def test_maps_go_back_in_and_threads_share_a_scan():
    scan = larmor.read_scan(np.stack([Y, 1j * Y, -Y]), coil_axis=1, **HINTS)
    maps = scan.coil_maps(device="cpu")
    assert maps.shape == (3, 2, *SHAPE)
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(scan.reconstruct, maps=maps, **QUICK) for _ in range(2)]
    images, again = (call.result() for call in calls)
    assert np.array_equal(images, again)
    assert distance(images[1], 1j * images[0]) < 1e-4
    assert distance(abs(images[2]), OBJECT) < 0.1


@pytest.mark.parametrize(
    ("settings", "leading", "note"),
    [
        ({"delays": (0.5, -0.25, 0)}, (), "delays"),
        ({"field": 50 * DOWN, "dwell_time": 1e-5, "echo_time": 1e-3}, (), "field"),
        ({"spokes_per_frame": 11}, (5,), "frames"),
        ({"bin_by": list(range(55)), "bins": 2}, (2,), "frames"),
    ],
)
def test_settings_reach_the_library_and_notes_come_once(
    settings, leading, note, caplog
):
    scan = larmor.read_scan(Y, **HINTS)
    with caplog.at_level(logging.INFO, "larmor"):
        assert scan.reconstruct(**settings, **QUICK).shape == (*leading, *SHAPE)
    assert any(line.startswith(note) for line in caplog.messages)
    assert not {str(note) for note in scan.notes} & set(caplog.messages)


def test_warnings_point_at_the_callers_line():
    cycles = {"trajectory": POINTS * 16 / np.pi, "units": "cycles-per-fov"}
    with pytest.warns(UserWarning, match="beyond the k-space") as caught:
        larmor.read_scan(Y, shape=16, **cycles).reconstruct(**QUICK)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("error", "message", "path", "hints"),
    [
        (FileNotFoundError, "absent.h5", "absent.h5", {}),
        (FileNotFoundError, "absent.npy", Y, {"trajectory": "absent.npy"}),
        (ValueError, "test_scan.py", __file__, {}),
        (ValueError, r'units="radians" shape=\(64, 64\)', Y, {"trajectory": POINTS}),
        (ValueError, "`units` is .* one of", Y, HINTS | {"units": "furlongs"}),
        (ValueError, "`coil_axis` is -1", Y, HINTS | {"coil_axis": -1}),
        (TypeError, "`shape` has '3'", Y, HINTS | {"shape": "32"}),
        (TypeError, "`path` has dtype", ["a.h5", "b.h5"], {}),
        (TypeError, "`path` is None", None, {}),
    ],
)
def test_wrong_files_and_hints_are_refused_by_name(error, message, path, hints):
    with pytest.raises(error, match=message):
        larmor.read_scan(path, **hints)


@pytest.mark.parametrize(
    ("error", "message", "settings"),
    [
        (ValueError, "`bins` needs `bin_by`", {"bins": 2}),
        (ValueError, "`map_method` is .* one of", {"map_method": "magic"}),
        (ValueError, "`delays` is", {"delays": (1, 2, 3, 4)}),
        (ValueError, "maps: its shape", {"maps": MAPS[:1]}),
        (MemoryError, "9000 bytes available", {"memory": 9000}),
    ],
)
def test_wrong_settings_are_refused_by_name(error, message, settings):
    with pytest.raises(error, match=message):
        larmor.read_scan(Y, **HINTS).reconstruct(device="cpu", **settings)


def test_operators_and_solvers_take_a_scans_arrays_as_they_are():
    scan = larmor.read_scan(Y, **HINTS)
    points, maps, units = scan.trajectory, MAPS.astype("complex64"), "cycles-per-fov"
    nufft = larmor.Nufft(points, scan.encoded_shape, units=units, batch=2)
    assert distance(nufft.forward((maps * OBJECT).astype("complex64")), Y) < 1e-4
    sense = larmor.Sense(points, maps, units=units, frames=np.zeros((55, 64), int))
    sense.set_weights(larmor.density(points, scan.encoded_shape, units=units))
    assert nufft.output_shape == sense.output_shape == scan.samples.shape
    found = larmor.solve.least_squares(sense, scan.samples, iterations=10)
    assert distance(found.x, OBJECT) < 0.01


def test_a_method_that_is_no_name_is_refused_with_the_way_out():
    for call in (
        larmor.read_scan(Y, **HINTS).reconstruct,
        partial(larmor.reconstruct, Y, POINTS, SHAPE, units="radians"),
        partial(larmor.prepare, Y, POINTS, SHAPE, units="radians"),
    ):
        with pytest.raises(TypeError, match="`method` is a function.*solve.fista"):
            call(method=lambda x, step: x)
        with pytest.raises(TypeError, match="`method` is 3, but must be a name"):
            call(method=3)
