"""`larmor.torch.Sense` against dense matrices."""

import runpy
from pathlib import Path

import larmor.torch
import numpy as np
import pytest
import torch
from sums import distance, matrix, random, scattered

SHAPE, BATCH, COILS, SAMPLES = (5, 4), 2, 3, 9

per_item = pytest.mark.parametrize("per_item", [False, True])


def arrays(per_item, dtype=complex, seed=0):
    points = scattered(BATCH * SAMPLES, seed=seed).reshape(BATCH, SAMPLES, 2)
    return {
        "x": random((BATCH, *SHAPE), seed, dtype),
        "y": random((BATCH, COILS, SAMPLES), seed + 1, dtype),
        "maps": random((BATCH, COILS, *SHAPE), seed + 2, dtype),
        "points": points if per_item else points[0],
        "lam": np.array([3.0, 20.0]),
    }


def tensors(device, *arguments, requires_grad=False):
    made = arrays(*arguments).values()
    return [torch.tensor(a, device=device, requires_grad=requires_grad) for a in made]


def layer(points, tol=1e-12):
    settings = {"units": "radians", "per_item": points.ndim == 3, "tol": tol}
    return larmor.torch.Sense(points, SHAPE, reproducible=True, **settings)


def all_four(sense, x, y, maps, points, lam):
    return (
        sense(x, maps, points),
        sense.adjoint(y, maps, points),
        sense.normal(x, maps, points),
        sense.solve(y, maps, points, prior=x, lam=lam, iterations=40),
    )


@per_item
@pytest.mark.parametrize(("dtype", "tol"), [("c8", 1e-3), ("c8", 1e-4), ("c16", 1e-9)])
def test_new_points_and_maps_give_the_dense_results(device, per_item, dtype, tol):
    sense = layer(torch.tensor(arrays(per_item)["points"]), tol)
    for seed in range(3):
        results = all_four(sense, *tensors(device, per_item, dtype, seed))
        x, y, maps, points, lam = arrays(per_item, dtype, seed).values()
        for item in range(BATCH):
            transform = matrix(points[item] if per_item else points, SHAPE)
            a = np.concatenate([transform * coil.ravel() for coil in maps[item]])
            normal, b = a.conj().T @ a, a.conj().T @ y[item].ravel()
            shift = lam[item] * np.eye(20)
            solution = np.linalg.solve(normal + shift, b + shift @ x[item].ravel())
            exact = a @ x[item].ravel(), b, normal @ x[item].ravel(), solution
            for result, wanted, bound in zip(
                results, exact, (2, 2, 2, 20), strict=True
            ):
                assert distance(result[item].numpy(force=True), wanted) < bound * tol


@per_item
@pytest.mark.parametrize("which", range(4))
def test_gradcheck(device, per_item, which):
    inputs = tensors(device, per_item, requires_grad=True)
    sense = layer(inputs[3].detach())
    apply = [
        lambda x, y, maps, k, lam: sense(x, maps, k),
        lambda x, y, maps, k, lam: sense.adjoint(y, maps, k),
        lambda x, y, maps, k, lam: sense.normal(x, maps, k),
        lambda x, y, maps, k, lam: sense.solve(
            y, maps, k, prior=x, lam=lam, iterations=40
        ),
    ][which]
    # Each input by itself, so that a small gradient cannot hide behind a large one.
    for at, given in enumerate(inputs):
        others = [value.detach() for value in inputs]
        alone = lambda value: apply(*others[:at], value, *others[at + 1 :])  # noqa: B023
        assert torch.autograd.gradcheck(alone, [given], fast_mode=True)
    assert torch.autograd.gradcheck(apply, inputs, fast_mode=True)


def test_a_solve_keeps_no_iterate_and_no_item_depends_on_another(device):
    x, y, maps, points, _ = tensors(device, False, "c8", requires_grad=True)
    sense = layer(points.detach(), 1e-5)

    def saved_tensors(iterations):
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
            sense.solve(y, maps, prior=x, lam=2.0, iterations=iterations)
        return len(saved)

    assert saved_tensors(2) == saved_tensors(30)
    first = sense.solve(y[:1], maps[:1], lam=2.0, iterations=3)
    for gain in 0, 1e-25, 1e25:
        both = sense.solve(
            torch.cat([y[:1], gain * y[:1]]), maps[[0, 0]], lam=2.0, iterations=3
        )
        assert torch.allclose(both[0], first[0], atol=1e-5)
        assert torch.allclose(both[1], gain * first[0], atol=1e-5 * gain)
    assert sense.solve(y * torch.nan, maps, lam=1).isnan().all()


@pytest.mark.filterwarnings("ignore")
def test_it_compiles_as_one_graph(device):
    # Only a GPU has the time for generated code.
    backend = "aot_eager" if device == "cpu" else "inductor"
    sense = layer(tensors(device, True)[3], 1e-9)
    nufft = larmor.torch.Nufft(sense.points, SHAPE, units="radians", per_item=True)

    def loss(x, y, maps, points, lam):
        results = (
            *all_four(sense, x, y, maps, points, lam),
            sense(x, maps),
            nufft(maps, 0.5 * points),
        )
        return sum(result.abs().square().sum() for result in results)

    compiled = torch.compile(loss, fullgraph=True, backend=backend)
    for seed in range(2):
        inputs = tensors(device, True, complex, seed, requires_grad=True)
        actual, expected = (
            torch.autograd.grad(f(*inputs), inputs) for f in (compiled, loss)
        )
        assert all(map(torch.allclose, actual, expected))


class Scans(torch.utils.data.Dataset):
    def __init__(self):
        self.sense = layer(tensors("cpu", True)[3])

    def __len__(self):
        return 3

    def __getitem__(self, seed):
        return all_four(self.sense, *tensors("cpu", True, complex, seed))


@pytest.mark.filterwarnings("ignore")
def test_it_works_in_the_workers_of_a_data_loader():
    expected = [Scans()[seed] for seed in range(3)]
    loader = torch.utils.data.DataLoader(Scans(), None, num_workers=2, timeout=120)
    for actual, wanted in zip(loader, expected, strict=True):
        assert all(map(torch.allclose, actual, wanted))


def test_bad_arguments_are_refused_and_do_no_harm(device):
    x, y, maps, points, _ = tensors(device, True)
    sense = layer(points)
    expected, bad = sense(x, maps), points.clone()
    bad[1, 2, 0] = torch.nan
    for error, words, call in [
        (ValueError, "`maps` has shape", lambda: sense(x, maps[0])),
        (ValueError, "`maps` has a batch of 1", lambda: sense(x[:1], maps[:1])),
        (ValueError, "`x` has shape", lambda: sense.normal(x[0], maps)),
        (ValueError, "`y` has shape", lambda: sense.adjoint(y[:, :2], maps)),
        (ValueError, "`points` has shape", lambda: sense(x, maps, points[0])),
        (ValueError, "sample 2", lambda: sense(x, maps, bad)),
        (ValueError, "`lam` must be finite", lambda: sense.solve(y, maps, lam=0)),
        (
            ValueError,
            "`prior` has shape",
            lambda: sense.solve(y, maps, prior=x[0], lam=1),
        ),
        (TypeError, "`x` has dtype complex64", lambda: sense(x.cfloat(), maps)),
        (
            TypeError,
            "`maps` must be a tensor",
            lambda: sense(x, maps.numpy(force=True)),
        ),
    ]:
        with pytest.raises(error, match=words):
            call()
        assert sense(x, maps).equal(expected)


def test_a_negligible_lam_keeps_the_least_norm_solution_and_refuses_a_gradient(device):
    easy = (0, 30), (1, 70), (2, 110), (3, 150)
    # On the CPU, the Toeplitz operator never quite reaches a residual of `tol` for these.
    stalling = (14, 130), (79, 150)
    # Their least eigenvalues are about `tol` times the greatest, or less.
    nearly_singular = (6, 70), (15, 110), (18, 150), (21, 150)
    for seed, samples in *easy, *stalling, *nearly_singular:
        points, x = scattered(samples, seed=seed), random((1, 16, 16), seed)
        a = matrix(points, (16, 16))
        y = torch.tensor(
            (a @ x.ravel()).astype("c8"), device=device, requires_grad=True
        )
        sense = larmor.torch.Sense(points, (16, 16), units="radians")
        maps = y.new_ones(1, 1, 16, 16)
        found = sense.solve(y[None, None], maps, lam=1e-9, iterations=300)
        assert (
            distance(found.numpy(force=True), np.linalg.pinv(a) @ a @ x.ravel()) < 0.05
        )
        with pytest.raises(ValueError, match="too small"):
            found.abs().sum().backward()


def test_the_example_learns():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "unrolled.py")
    before, after = example["train"](size=16, steps=30)
    assert after < 0.9 * before
