import copy
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import larmor
import numpy as np
import pytest
from scipy.sparse.linalg import lsqr
from sums import SHAPE, distance, matrix, radial, random, scattered

K = scattered()
A = matrix(K)
X, Y = random((2, *SHAPE)), random((2, len(K)), 1)
AX = X.reshape(2, -1) @ A.T


def plan(device="cpu", **settings):
    settings = {"units": "radians", "batch": 2, "device": device} | settings
    return larmor.Nufft(K, SHAPE, **settings)


@pytest.mark.parametrize(("dtype", "tol"), [("complex64", 1e-4), ("complex128", 1e-9)])
def test_results_match_the_sums_and_are_of_the_inputs_kind(kind, dtype, tol):
    nufft, weights = plan(kind.device, dtype=dtype), np.linspace(1, 2, len(K))
    x, y = kind.of(X.astype(dtype)), kind.of(Y.astype(dtype))
    results = [nufft.forward(x), nufft.adjoint(y), nufft.normal(x)]
    nufft.set_weights(kind.of(weights))
    results.append(nufft.normal(x))
    sums = [AX, Y @ A.conj(), AX @ A.conj(), AX * weights @ A.conj()]
    for result, exact, like in zip(results, sums, [y, x, x, x], strict=True):
        assert (type(result), result.dtype) == (type(x), x.dtype)
        assert (result.shape, result.device) == (like.shape, x.device)
        assert distance(kind.to_numpy(result), exact) < tol


@pytest.mark.parametrize("tol", [0.1, 0.03, 1e-2, 1e-3])
def test_normal_keeps_a_coarse_tolerance_on_structured_points(tol):
    grid = np.stack(np.indices(SHAPE), -1).reshape(-1, len(SHAPE))
    for points in [2 * np.pi * (grid / SHAPE - 0.5), K / 20]:
        exact = X.reshape(2, -1) @ matrix(points).T @ matrix(points).conj()
        settings = {"units": "radians", "tol": tol, "device": "cpu"}
        nufft = larmor.Nufft(points, SHAPE, batch=2, **settings)
        assert distance(nufft.normal(X), exact) < tol
        sense = larmor.Sense(points, np.ones_like(X[:1]), **settings)
        assert distance(sense.normal(X[0]), exact[0]) < tol


def test_strided_input_and_output_and_overlap_work(kind):
    nufft = plan(kind.device)
    x = kind.of(X.swapaxes(0, 2).repeat(2, 0).conj().copy()).conj()[::2].swapaxes(0, 2)
    wide = kind.of(np.zeros((2, 2 * len(K)), "complex64"))
    for out in kind.of(Y), wide[:, 1::2]:
        assert nufft.forward(x, out=out) is out
        assert distance(kind.to_numpy(out), AX) < 1e-4
    assert not wide[:, ::2].any()
    x = kind.of(X)
    assert distance(kind.to_numpy(nufft.normal(x, out=x)), AX @ A.conj()) < 1e-4


def test_numpys_odd_arrays_give_the_same_result():
    nufft = plan(reproducible=True)
    frozen = np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)
    unaligned = np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    for x in frozen, unaligned, X.astype(">c8"), X[::-1].copy()[::-1]:
        assert np.array_equal(nufft.forward(x), nufft.forward(X))
    with pytest.raises(ValueError, match="read-only"):
        nufft.adjoint(Y, out=frozen)


def test_a_lazily_conjugated_tensor_counts_as_conjugated():
    import torch

    lazy = torch.from_numpy(X.conj()).conj()
    assert distance(plan().forward(lazy).numpy(), AX) < 1e-4
    out = torch.from_numpy(Y.copy()).conj()
    assert distance(plan().forward(lazy, out=out).numpy(force=True), AX) < 1e-4


@pytest.mark.parametrize(
    ("settings", "per_radian"),
    [
        ({"units": "cycles-per-pixel"}, 1),
        ({"units": "cycles-per-fov"}, SHAPE),
        ({"units": "cycles-per-metre", "field_of_view": 0.5}, (24, 20)),
        ({"units": "cycles-per-metre", "field_of_view": [0.25, 2]}, (48, 5)),
    ],
)
def test_units(settings, per_radian):
    points = (K / (2 * np.pi) * per_radian).tolist()
    assert distance(larmor.Nufft(points, SHAPE, **settings).forward(X[0]), AX[0]) < 1e-4


@pytest.mark.parametrize("samples", [77, 0])
def test_new_points_replace_the_old_in_every_direction(kind, samples):
    nufft, x = plan(kind.device), kind.of(X)
    nufft.normal(x)
    points = scattered(samples, seed=5).astype("float32")
    nufft.set_points(kind.of(points))
    exact = X.reshape(2, -1) @ matrix(points).T
    assert nufft.output_shape == (2, samples)
    for result, expected in (
        (nufft.forward(x), exact),
        (nufft.normal(x), exact @ matrix(points).conj()),
    ):
        gap = np.linalg.norm(kind.to_numpy(result).ravel() - expected.ravel())
        assert gap <= 1e-4 * np.linalg.norm(expected)


def test_sense_with_off_resonance_and_frames(kind):
    maps, field = random((3, *SHAPE), 2), 50 * random(SHAPE, 3).real
    times, frames = np.linspace(0, 5e-3, len(K)), np.arange(len(K)) % 2
    settings = {"units": "radians", "device": kind.device}
    plain = larmor.Sense(K, kind.of(maps), **settings)
    exact = (maps * X[0]).reshape(3, -1) @ A.T
    assert distance(kind.to_numpy(plain.forward(kind.of(X[0]))), exact) < 1e-4
    back = (maps.conj() * (exact @ A.conj()).reshape(maps.shape)).sum(0)
    assert distance(kind.to_numpy(plain.normal(kind.of(X[0]))), back) < 1e-4

    sense = larmor.Sense(K, maps, field=field, times=times, frames=frames, **settings)
    signals = A * np.exp(-2j * np.pi * np.outer(times, field))
    exact = np.einsum(
        "cn,mn,mn->cm", maps.reshape(3, -1), X.reshape(2, -1)[frames], signals
    )
    assert distance(kind.to_numpy(sense.forward(kind.of(X))), exact) < 1e-4


def test_scipy_solves_with_the_linear_operator():
    nufft = larmor.Nufft(K[:, 0], [15], units="radians", dtype=np.complex128)
    x, linear = random(15, dtype=complex), nufft.linear_operator()
    assert linear.shape == (300, 15)
    assert distance(lsqr(linear, matrix(K[:, :1], (15,)) @ x, atol=1e-9)[0], x) < 1e-5
    assert distance(linear @ np.eye(15), matrix(K[:, :1], (15,))) < 1e-8


def test_wrong_arrays_are_refused_by_name(kind):
    nufft, x = plan(kind.device), kind.of(X)
    for error, message, arguments in [
        (TypeError, "`x` has dtype complex128", [kind.of(X.astype(complex))]),
        (TypeError, "`x` has dtype float32, but .* complex64", [x.real]),
        (TypeError, "`x` is of type list", [X.tolist()]),
        (ValueError, r"`x` has shape \[12, 10\], but .* \[2, 12, 10\]", [x[0]]),
        (ValueError, "`out` has shape", [x, kind.of(Y[:1])]),
        (ValueError, "`out` has shape", [x, kind.of(Y)[:, ::2]]),
        (TypeError, "`out` has dtype", [x, kind.of(Y.astype(complex))]),
    ]:
        with pytest.raises(error, match=message):
            nufft.forward(*arguments)
    with pytest.raises(TypeError, match="`x` or `out` cannot be used"):
        nufft.forward(X.astype(object))
    with pytest.raises(ValueError, match="`weights` has shape"):
        nufft.set_weights([1, 2])
    with pytest.raises(ValueError, match="sample 0 has the coordinate NaN"):
        nufft.set_points(kind.of(K * np.nan))
    assert distance(kind.to_numpy(nufft.forward(x)), AX) < 1e-4


@pytest.mark.parametrize(
    ("error", "message", "settings"),
    [
        (ValueError, "`units` is .* one of", {"units": "degrees"}),
        (ValueError, "`units` is .* one of", {"units": None}),
        (ValueError, "`field_of_view`", {"units": "cycles-per-metre"}),
        (ValueError, "`field_of_view`", {"field_of_view": 0.2}),
        (ValueError, "`batch`", {"batch": -1}),
        (ValueError, "`batch`", {"batch": 0}),
        (ValueError, "out of reach", {"tol": 1e-12}),
        (TypeError, "`dtype`", {"dtype": "float32"}),
        (ValueError, "`device`", {"device": "tpu"}),
        (ValueError, "cuda:99 is not available", {"device": "cuda:99"}),
    ],
)
def test_wrong_settings_are_refused_by_name(error, message, settings):
    with pytest.raises(error, match=message):
        plan(**settings)


def test_samples_have_the_axes_of_their_points(kind):
    weights = np.linspace(1, 2, len(K))
    nufft = plan(kind.device)
    nufft.set_points(kind.of(K.reshape(20, 15, 2)))
    nufft.set_weights(weights.reshape(20, 15))
    x, y = kind.of(X), kind.of(Y.reshape(2, 20, 15))
    for operator in nufft, copy.deepcopy(nufft):
        assert operator.forward(x).shape == operator.output_shape == y.shape
        for result, exact in [
            (operator.forward(x), AX),
            (operator.forward(x, kind.of(0 * Y)), AX),
            (operator.adjoint(y), Y @ A.conj()),
            (operator.adjoint(kind.of(Y)), Y @ A.conj()),
            (operator.normal(x), AX * weights @ A.conj()),
        ]:
            assert distance(kind.to_numpy(result), exact) < 1e-4
    with pytest.raises(ValueError, match=r"`y` .* must have shape \[2, 20, 15\]"):
        nufft.adjoint(kind.of(Y.reshape(2, 15, 20)))


def test_wrong_points_are_refused():
    with pytest.raises(TypeError, match="units"):
        larmor.Nufft(K, SHAPE)
    with pytest.raises(TypeError, match="`points` has dtype complex"):
        larmor.Nufft(K[:, 0] + 1j * K[:, 1], SHAPE, units="radians")
    with pytest.raises(TypeError, match="`shape`"):
        larmor.Nufft(K[:, 0], 12, units="radians")
    with pytest.raises(ValueError, match="`maps` has shape"):
        larmor.Sense(K, X[0], units="radians")
    for points in K.T, K.T[None], K[:, :1]:
        with pytest.raises(ValueError, match="`points`|`shape`"):
            larmor.Nufft(points, SHAPE, units="radians")


def test_devices_can_be_planned_on():
    found = larmor.devices()
    assert found[0].name == "cpu" and not found[0].is_gpu
    # Code that unpacked it would break on a new field.
    assert not np.iterable(found[0])
    for device in found:
        assert distance(plan(device.name).forward(X), AX) < 1e-4


def test_threads_share_a_plan(device):
    nufft = plan(device)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scale: nufft.normal(scale * X), range(1, 33)))
    for scale, result in enumerate(results, 1):
        assert distance(result, scale * AX @ A.conj()) < 1e-4


def test_threads_share_a_plan_that_has_memory_for_one_call(device):
    shape, maps = (40, 33), random((99, 40, 33))
    settings = {"units": "radians", "device": device}
    x = random(shape)
    free = larmor.Sense(K, maps, **settings)
    limited = larmor.Sense(K, maps, memory=maps.nbytes + 150_000, **settings)
    y = free.forward(x)
    calls = [(limited.forward, x, y), (limited.adjoint, y, free.adjoint(y))] * 16
    with ThreadPoolExecutor(8) as pool:
        results = [pool.submit(apply, given) for apply, given, _ in calls]
    for result, (_, _, expected) in zip(results, calls):
        assert distance(result.result(), expected) < 1e-4


def test_python_runs_during_a_transform():
    nufft = larmor.Nufft(radial(2000, 512), (256, 256), units="radians", batch=8)
    x, out = random(nufft.input_shape), np.zeros(nufft.output_shape, "complex64")
    worker, saw_it_half_done = threading.Thread(target=nufft.forward, args=(x, out)), []
    probes = out[:, ::997]
    worker.start()
    while worker.is_alive():
        saw_it_half_done.append(0 < np.count_nonzero(probes) < probes.size)
    assert any(saw_it_half_done)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own():
    nufft = plan()
    nufft.forward(X)

    def check():
        assert distance(nufft.forward(X), AX) < 1e-4

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
