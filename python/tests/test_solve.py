"""The solvers and stacks, against dense matrices."""

import copy
import threading

import larmor
import numpy as np
import pytest
from larmor import solve
from sums import SHAPE, distance, matrix, random, scattered

A, WEIGHTS = matrix(scattered()), np.linspace(0.5, 2, 300)
Y = random(300, dtype=complex)
NORMAL, B = A.conj().T @ (WEIGHTS[:, None] * A), A.conj().T @ (WEIGHTS * Y)


def operator(device="cpu", **settings):
    nufft = larmor.Nufft(
        scattered(), SHAPE, units="radians", dtype=complex, device=device, **settings
    )
    nufft.set_weights(WEIGHTS)
    return nufft


def shrunk(x, threshold):
    return x * (1 - threshold / abs(x).clip(min=threshold))


@pytest.mark.parametrize(
    "run",
    [
        lambda a, y, **s: solve.least_squares(a, y, lam=90, **s),
        lambda a, y, **s: solve.lsmr(a, y, lam=90, **s),
        lambda a, y, **s: solve.fista(a, y, solve.Tikhonov(90), **s),
        lambda a, y, **s: solve.fista(a, y, lambda x, step: x / (1 + 180 * step), **s),
        lambda a, y, **s: solve.primal_dual(a, y, solve.Tikhonov(90), **s),
        lambda a, y, **s: solve.admm(a, y, solve.Tikhonov(30), solve.Tikhonov(60), **s),
    ],
)
def test_every_solver_finds_the_dense_solution_where_the_samples_are(kind, run):
    y, start = kind.of(Y), random(SHAPE, 1, complex)
    x0 = kind.of(start)
    found = run(operator(kind.device), y, x0=x0, iterations=2000, tolerance=1e-7)
    assert type(found.x) is type(y) and str(found.x.device) == str(y.device)
    assert found.stop == "converged" and found.residuals[-1] <= 1e-7
    exact = np.linalg.solve(NORMAL + 90 * np.eye(120), B)
    assert distance(kind.to_numpy(found.x), exact) < 1e-4
    assert (kind.to_numpy(x0) == start).all()


def test_a_denoiser_runs_on_the_callers_thread_and_may_use_the_library(kind):
    nufft, threads = operator(kind.device), set()
    other = copy.deepcopy(nufft)

    def denoiser(x, step):
        threads.add(threading.get_ident())
        other.forward(x)
        return shrunk(x, 30 * step)

    ours, theirs = (
        solve.fista(nufft, kind.of(Y), g, iterations=20)
        for g in (solve.L1(30), denoiser)
    )
    x = kind.to_numpy(ours.x)
    assert 10 < (x == 0).sum() < 110 and distance(kind.to_numpy(theirs.x), x) < 1e-8
    assert threads == {threading.get_ident()}
    assert (ours.stop, len(ours.residuals)) == ("iteration-limit", 20)


@pytest.mark.parametrize(
    "penalty",
    [
        solve.L1Wavelet(1e6, levels=1),
        solve.TotalVariation(1e6),
        solve.TotalVariation(1e6, axes=[-1, -2], isotropic=False, periodic=False),
        solve.TotalGeneralisedVariation(1e6),
        solve.SlidingDct(1e6),
    ],
)
def test_a_strong_penalty_flattens_each_image_by_itself(penalty):
    nufft = operator(batch=2)
    x = np.array([1, 5])[:, None, None] + random((2, *SHAPE), dtype=complex)
    found = solve.fista(nufft, nufft.forward(x), penalty).x
    assert abs(np.diff(found)).mean() < 0.2
    if not isinstance(penalty, solve.L1Wavelet):
        assert abs(found.mean((1, 2)) - [1, 5]).max() < 0.5


def test_frames_become_of_low_rank():
    nufft = operator(batch=3)
    x = 5 * random(SHAPE, 1) + random((3, *SHAPE), dtype=complex)
    found = solve.fista(nufft, nufft.forward(x), solve.LocallyLowRank(4e4, block=12)).x
    values = np.linalg.svd(found.reshape(3, -1), compute_uv=False)
    assert values[1] < 1e-6 * values[0]


def test_mistakes_and_a_denoisers_exceptions_reach_the_caller():
    nufft = operator(memory=1 << 26)
    for error, words, penalty in [
        (ZeroDivisionError, "zero", lambda x, step: 1 / 0),
        (ValueError, "returned shape", lambda x, step: x[0]),
        (TypeError, "denoiser's result", lambda x, step: None),
        (ValueError, "deepcopy", lambda x, step: nufft.normal(x)),
        (RuntimeError, "diverged", lambda x, step: x * np.nan),
        (ValueError, "`lam` is -1", solve.L1(-1)),
        (ValueError, "`axes` is", solve.TotalVariation(1, axes=[2])),
        (TypeError, "must be a Penalty", "tv"),
    ]:
        with pytest.raises(error, match=words):
            solve.fista(nufft, Y, penalty)
    with pytest.raises(ValueError, match="`y` has shape"):
        solve.lsmr(nufft, Y[1:])
    with pytest.raises(TypeError, match="needs a penalty"):
        solve.admm(nufft, Y)
    assert solve.least_squares(nufft, Y, lam=90).stop == "converged"


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_a_stack_is_the_3d_transform(kind, tol):
    shape = (4, *SHAPE)
    points = np.concatenate(
        [np.c_[np.full(300, z * np.pi / 2), scattered()] for z in range(-2, 2)]
    )
    stack = larmor.StackedNufft(
        points, shape, units="radians", tol=tol, device=kind.device
    )
    a, x, y = matrix(points, shape), random(shape), random(1200)
    for name, given, exact in [
        ("forward", x, a @ x.ravel()),
        ("adjoint", y, a.conj().T @ y),
        ("normal", x, a.conj().T @ (a @ x.ravel())),
    ]:
        assert (
            distance(kind.to_numpy(getattr(stack, name)(kind.of(given))), exact) < tol
        )
    with pytest.raises(ValueError, match="stack"):
        larmor.StackedNufft(scattered(axes=3), shape, units="radians")
