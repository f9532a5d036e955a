import logging
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import larmor
import numpy as np
import pytest
from sums import distance, matrix, radial

SHAPE, K = (32, 32), radial(55, 64)
DOWN, RIGHT = (np.indices(SHAPE) - 16) / 16
OBJECT = np.exp(-((DOWN**2 + 2 * RIGHT**2) ** 2) / 0.1)
MAPS = np.array([np.cos(0.7 + 0.6 * DOWN), 1j * np.sin(0.7 + 0.6 * DOWN)])
SAMPLES = ((MAPS * OBJECT).reshape(2, -1) @ matrix(K, SHAPE).T).astype("complex64")


def test_weights_and_maps_make_a_gridded_image(kind):
    settings = {"units": "radians", "device": kind.device}
    points, samples = kind.of(K), kind.of(SAMPLES)
    weights = larmor.density(points, SHAPE, **settings)
    maps = larmor.coil_maps(samples, points, SHAPE, **settings)
    assert type(weights) is type(maps) is type(samples)
    image = larmor.Sense(points, maps, **settings).adjoint(weights * samples)
    assert distance(abs(kind.to_numpy(image)), OBJECT) < 0.1


def test_sets_of_maps_are_an_axis(kind):
    settings = {"units": "radians", "device": kind.device}
    samples = kind.of(SAMPLES)
    sets = larmor.coil_maps(samples, K, SHAPE, sets=2, **settings)
    sense = larmor.Sense(K, sets, **settings)
    assert tuple(sets.shape) == (2, 2, *SHAPE) and sense.input_shape == (2, *SHAPE)
    images = np.stack([OBJECT, 1j * OBJECT.T]).astype("complex64")
    coils = (kind.to_numpy(sets) * images[:, None]).sum(0).reshape(2, -1)
    forward = kind.to_numpy(sense.forward(kind.of(images)))
    assert distance(forward, coils @ matrix(K, SHAPE).T) < 1e-4
    for maps in ({"maps": sets}, {"sets": 2}):
        image = larmor.reconstruct(samples, K, SHAPE, **maps, **settings)
        assert distance(abs(kind.to_numpy(image)), OBJECT) < 0.1


@pytest.mark.parametrize("method", [None, "gridding"])
def test_a_reconstruction_is_of_the_samples_kind(kind, method, caplog):
    samples = kind.of(SAMPLES)
    with caplog.at_level(logging.INFO, "larmor"):
        image = larmor.reconstruct(
            samples, K, SHAPE, units="radians", method=method, device=kind.device
        )
    assert (type(image), image.dtype) == (type(samples), samples.dtype)
    assert image.device == samples.device
    assert distance(abs(kind.to_numpy(image)), OBJECT) < 0.1
    assert (method or "sliding DCT") in caplog.text
    assert np.array_equal(kind.to_numpy(samples), SAMPLES)


def test_gradient_delays_are_corrected():
    steps = np.diff(K.reshape(55, 64, 2)[:, :2], axis=1)
    real = (K.reshape(55, 64, 2) + steps * [1.0, 0.5]).reshape(-1, 2)
    samples = (MAPS * OBJECT).reshape(2, -1) @ matrix(real, SHAPE).T
    settings = {"units": "radians", "method": "gridding", "readout_length": 64}
    image = larmor.reconstruct(samples, K, SHAPE, correct_delays=True, **settings)
    assert distance(abs(image), OBJECT) < 0.1


def test_frames_and_double_precision():
    frames = np.arange(len(K)) // 64 % 2
    samples = (SAMPLES * (1 + frames)).astype(complex)
    settings = {"units": "radians", "maps": MAPS, "frames": frames, "iterations": 20}
    movie = larmor.reconstruct(samples, K, SHAPE, **settings)
    assert (movie.dtype, movie.shape) == (complex, (2, *SHAPE))
    assert distance(movie, np.array([OBJECT, 2 * OBJECT])) < 0.1
    weight = larmor.reconstruct(samples, K, SHAPE, basis=[[1], [2]], **settings)
    assert distance(weight, OBJECT) < 0.1


@pytest.mark.parametrize(
    ("error", "message", "settings"),
    [
        (ValueError, "`method` is .* one of", {"method": "magic"}),
        (ValueError, "`maps` is .* one of", {"maps": "magic"}),
        (ValueError, "`maps` has shape", {"maps": MAPS[:1]}),
        (TypeError, "`weights` has dtype complex", {"weights": SAMPLES[0]}),
        (ValueError, "`weights` has shape", {"weights": abs(SAMPLES)}),
        (ValueError, "both `field` and `times`", {"field": OBJECT}),
        (ValueError, "`times` has shape", {"field": OBJECT, "times": [0, 1e-3]}),
        (ValueError, "`frames` holds -1", {"frames": -np.ones(len(K), int)}),
        (TypeError, "`frames` has dtype float", {"frames": np.zeros(len(K))}),
        (ValueError, "`readout_length` go together", {"correct_delays": True}),
        (ValueError, "`strength`", {"strength": -1}),
        (ValueError, "`device`", {"device": 0}),
    ],
)
def test_wrong_settings_are_refused_by_name(error, message, settings):
    with pytest.raises(error, match=message):
        larmor.reconstruct(SAMPLES, K, SHAPE, units="radians", **settings)


def test_units_that_cannot_be_right_are_refused_with_the_likely_ones():
    with pytest.raises(ValueError, match='likely units="radians"$'):
        larmor.reconstruct(SAMPLES, K, SHAPE, units="cycles-per-fov")


def test_samples_beyond_the_shape_are_warned_of_at_the_callers_line():
    cycles = K * 16 / np.pi
    with pytest.warns(UserWarning, match="beyond the k-space of a 16x16") as caught:
        larmor.reconstruct(
            SAMPLES, cycles, (16, 16), units="cycles-per-fov", method="gridding"
        )
    assert [warning.filename for warning in caught] == [__file__]


def test_points_may_have_several_axes():
    points, samples = K.reshape(55, 64, 2), SAMPLES.reshape(2, 55, 64)
    settings = {"units": "radians", "reproducible": True}
    weights = larmor.density(points, SHAPE, **settings)
    assert np.array_equal(weights, larmor.density(K, SHAPE, **settings).reshape(55, 64))
    maps = larmor.coil_maps(samples, points, SHAPE, **settings)
    assert np.array_equal(maps, larmor.coil_maps(SAMPLES, K, SHAPE, **settings))

    spoke, position = np.indices((55, 64))
    shaped = {"weights": weights, "frames": spoke % 2, "times": 1e-5 * position}
    flat = {name: values.ravel() for name, values in shaped.items()}
    settings |= {"maps": maps, "field": 50 * DOWN, "method": "gridding"}
    expected = larmor.reconstruct(SAMPLES, K, SHAPE, **flat, **settings)
    for y, arrays in (samples, shaped), (SAMPLES, flat):
        image = larmor.reconstruct(y, points, SHAPE, **arrays, **settings)
        assert np.array_equal(image, expected)


def test_transposed_arrays_are_refused():
    points, samples = K.reshape(55, 64, 2), SAMPLES.reshape(2, 55, 64)
    for call in larmor.reconstruct, larmor.prepare, larmor.coil_maps:
        for transposed in samples.mT, samples.T, samples[0].T:
            with pytest.raises(ValueError, match="`samples` has shape"):
                call(transposed, points, SHAPE, units="radians")
    for name in "weights", "times", "frames":
        transposed = {name: np.ones((64, 55), int)}
        with pytest.raises(ValueError, match=rf"`{name}` .* must have shape \[55, 64"):
            larmor.reconstruct(samples, points, SHAPE, units="radians", **transposed)


def test_a_transposed_square_scan_is_refused_or_read_right():
    points, samples = (
        K.reshape(55, 64, 2)[:, 5:60],
        SAMPLES.reshape(2, 55, 64)[..., 5:60],
    )
    sampling = {"shape": SHAPE, "units": "radians"}
    with pytest.raises(ValueError, match="transpose"):
        larmor.reconstruct(samples.mT, points, **sampling)
    with pytest.warns(UserWarning, match="transposed"):
        scan = larmor.read_scan(samples.mT, trajectory=points, **sampling)
    assert np.array_equal(scan.samples, samples)


@pytest.mark.parametrize("call", [larmor.reconstruct, larmor.coil_maps])
@pytest.mark.parametrize(("reach", "unit"), [(0.5, "pixel"), (32, "fov")])
def test_other_units_do_not_pass_for_radians(call, reach, unit):
    with pytest.raises(ValueError, match=f'likely units="cycles-per-{unit}"'):
        call(SAMPLES, K * reach / np.pi, SHAPE, units="radians")


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_scale_of_given_maps_only_scales_the_image(kind, scale):
    settings = {"units": "radians", "device": kind.device, "iterations": 10}
    plain, scaled = (
        kind.to_numpy(
            larmor.reconstruct(kind.of(SAMPLES), K, SHAPE, maps=maps, **settings)
        )
        for maps in (MAPS, scale * MAPS)
    )
    assert distance(scale * scaled, plain) < 1e-3


def test_a_prepared_reconstruction_keeps_each_frames_scale_and_phase(kind):
    settings = {"units": "radians", "device": kind.device, "iterations": 5}
    first = kind.of(SAMPLES)
    prepared = larmor.prepare(first, K, SHAPE, **settings)
    alone = kind.to_numpy(larmor.reconstruct(first, K, SHAPE, **settings))
    for factor in 2j, 1:
        image = prepared(factor * first)
        assert (type(image), image.device) == (type(first), first.device)
        assert distance(kind.to_numpy(image), factor * alone) < 1e-3


def test_a_prepared_reconstruction_owns_its_maps_and_serves_threads():
    samples, maps = SAMPLES.astype(complex), MAPS.copy()
    prepared = larmor.prepare(
        samples, K, SHAPE, units="radians", maps=maps, iterations=5
    )
    maps[:] = np.nan
    with pytest.raises(ValueError, match="`samples` has shape"):
        prepared(samples[:1])
    with pytest.raises(TypeError, match="`samples` has dtype complex64"):
        prepared(SAMPLES)
    with ThreadPoolExecutor(3) as pool:
        images = list(pool.map(lambda scale: prepared(scale * samples), range(1, 4)))
    for scale, image in enumerate(images, 1):
        assert distance(image, scale * OBJECT) < 0.1


def test_samples_that_leave_the_maps_open_are_refused():
    rows = (np.indices((8, 32)).reshape(2, -1).T * [4, 1] - 16) * np.pi / 16
    samples = (MAPS * OBJECT).reshape(2, -1) @ matrix(rows, SHAPE).T
    with pytest.raises(ValueError, match="`maps` from a calibration scan"):
        larmor.reconstruct(samples, rows, SHAPE, units="radians", iterations=1)


@pytest.mark.parametrize(
    ("start", "call"),
    [
        ("", "larmor.reconstruct(y, k, **sampling, **endless)"),
        ("run = larmor.prepare(y, k, **sampling, **endless)", "run(y)"),
        (
            "scan = larmor.read_scan(y, trajectory=k, **sampling)",
            "scan.reconstruct(device='cpu', **endless)",
        ),
    ],
    ids=["reconstruct", "prepare", "read_scan"],
)
def test_ctrl_c_stops_a_solver(start, call):
    # As many samples as pixels and no penalty: one thread needs minutes to converge.
    program = f"""
import larmor, signal, sums, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
k = sums.scattered(512**2)
y = sums.random(len(k))
sampling = dict(shape=(512, 512), units="radians")
endless = dict(method="dct", strength=0, iterations=10**6)
{start}
threading.Timer(0.5, print, ["solving"]).start()
{call}
"""
    with subprocess.Popen(
        [sys.executable, "-uc", program],
        cwd=Path(__file__).parent,
        env=os.environ | {"RAYON_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        assert child.stdout.readline() == "solving\n"
        child.send_signal(signal.SIGINT)
        try:
            _, errors = child.communicate(timeout=60)
        finally:
            child.kill()
    assert "KeyboardInterrupt" in errors and re.search(
        r"(\.reconstruct|= run)\(", errors
    )


def test_the_heart(device):
    if "LARMOR_TEST_DATA" not in os.environ:
        pytest.skip("LARMOR_TEST_DATA is not set")

    def read(name):
        path = Path(os.environ["LARMOR_TEST_DATA"], "heart-radial", name)
        lengths = path.with_suffix(".hdr").read_text().splitlines()[1].split()
        values = np.fromfile(path.with_suffix(".cfl"), "complex64")
        return values.reshape([*map(int, lengths)], order="F").squeeze()

    samples, points = read("ksp").T.reshape(12, -1), read("traj").T.reshape(-1, 3)
    image = larmor.reconstruct(
        samples, points.real[:, :2], (256, 256), units="cycles-per-fov", device=device
    )
    ours, theirs = (
        abs(x).reshape(64, 4, 64, 4).mean((1, 3))[1:-1, 1:-1]
        for x in (image, read("pics_tv"))
    )
    body = theirs > (theirs**2).sum() / theirs.sum()
    gain = (ours * theirs)[body].sum() / (ours**2)[body].sum()
    assert distance(gain * ours[body], theirs[body]) < 0.2


def test_a_memory_limit_is_kept_or_named(kind):
    settings = {"units": "radians", "device": kind.device}
    samples = kind.of(np.tile(SAMPLES, (4, 1)))
    plain, limited = (
        kind.to_numpy(larmor.reconstruct(samples, K, SHAPE, memory=memory, **settings))
        for memory in (None, 3_000_000)
    )
    assert distance(limited, plain) < 1e-3
    for call in (
        lambda: larmor.reconstruct(samples, K, SHAPE, memory=9000, **settings),
        lambda: larmor.coil_maps(samples, K, SHAPE, memory=9000, **settings),
        lambda: larmor.Nufft(K, SHAPE, memory=9000, **settings),
    ):
        with pytest.raises(MemoryError, match="9000 bytes available"):
            call()
