import copy

import larmor.torch
import pytest
import torch
from sums import distance, matrix, random, scattered

SHAPE = (5, 4)


def tensors(device, direction):
    shape = (2, *SHAPE) if direction == "forward" else (2, 7)
    arrays = random(shape, dtype=complex), scattered(7)
    return [torch.tensor(x, device=device, requires_grad=True) for x in arrays]


def module(points, units="radians"):
    return larmor.torch.Nufft(points, SHAPE, units=units, tol=1e-12, reproducible=True)


@pytest.mark.parametrize("direction", ["forward", "adjoint"])
@pytest.mark.parametrize("units", ["radians", "cycles-per-fov"])
def test_gradcheck_for_data_and_points(device, direction, units):
    x, points = tensors(device, direction)
    transform = getattr(module(points.detach().clone(), units), direction)
    assert torch.autograd.gradcheck(transform, (x, points))
    assert torch.autograd.gradgradcheck(transform, (x, points), fast_mode=True)


def test_each_call_keeps_the_gradient_of_its_own_points(device):
    x, points = tensors(device, "forward")
    nufft = module(points.detach().clone())
    assert torch.autograd.gradcheck(
        lambda x, k: nufft.adjoint(nufft(x, k), 0.5 * k), (x, points)
    )


def test_an_optimiser_finds_shifted_points(device):
    x, true = (tensor.detach() for tensor in tensors(device, "forward"))
    nufft = module(torch.nn.Parameter(true.cpu() + 0.05)).to(device)
    target = nufft(x, true)
    optimiser = torch.optim.LBFGS(
        nufft.parameters(), 1, 60, line_search_fn="strong_wolfe"
    )

    def loss():
        optimiser.zero_grad()
        value = (nufft(x) - target).abs().square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    assert (nufft.points - true).abs().max() < 1e-3


def test_any_batch_and_changed_points_and_copies(device):
    points = scattered(7)
    nufft = larmor.torch.Nufft(points.copy(), SHAPE, units="radians").to(device)
    for leading in (), (3, 2):
        x = random((*leading, *SHAPE))
        for transform in nufft, copy.deepcopy(nufft):
            y = transform(torch.tensor(x, device=device))
            assert y.shape == (*leading, 7)
            exact = x.reshape(-1, 20) @ matrix(points, SHAPE).T
            assert distance(y.numpy(force=True), exact) < 3e-4
            nufft.points += 0.5 if transform is not nufft else 0
        points += 0.5
    assert list(nufft.state_dict()) == ["points"]


def test_points_from_numpy_or_a_list_are_copied_in_full_precision():
    points, x = scattered(7), random(SHAPE, dtype=complex)
    exact, modules = (
        matrix(points, SHAPE) @ x.ravel(),
        [module(points), module(points.tolist())],
    )
    points += 1
    for nufft in modules:
        assert distance(nufft(torch.tensor(x)).numpy(), exact) < 1e-11


def test_what_would_lose_a_gradient_is_refused():
    x, points = tensors("cpu", "forward")
    plan = larmor.Nufft(points, SHAPE, units="radians", batch=2, dtype=x.dtype)
    with pytest.raises(ValueError, match="larmor.torch"):
        plan.forward(x)
    with torch.no_grad():
        assert plan.forward(x).shape == (2, 7)

    with pytest.raises(ValueError, match="`x` has shape"):
        module(points)(x.mT)
    with pytest.raises(ValueError, match="is on meta"):
        plan.forward(x.detach().to("meta"))
    with pytest.raises(TypeError, match="`x` has dtype float64"):
        module(points)(x.real)


def test_each_item_has_its_own_points_and_their_gradient(device):
    arrays = random((2, 3, *SHAPE), dtype=complex), scattered(14).reshape(2, 7, 2)
    x, points = (torch.tensor(a, device=device, requires_grad=True) for a in arrays)
    settings = {"units": "radians", "per_item": True, "tol": 1e-12}
    nufft = larmor.torch.Nufft(points, SHAPE, reproducible=True, **settings)
    for item, y in enumerate(nufft(x).numpy(force=True)):
        exact = arrays[0][item].reshape(3, 20) @ matrix(arrays[1][item], SHAPE).T
        assert distance(y, exact) < 1e-11
    both = lambda x, k: nufft.adjoint(nufft(x, k), k)
    assert torch.autograd.gradcheck(both, (x, points), fast_mode=True)
    with pytest.raises(ValueError, match="`x` has a batch of 1"):
        nufft(x[:1])


def test_a_gradient_is_that_of_the_points_as_they_were(device):
    x, points = tensors(device, "forward")
    nufft = module(points.detach().clone())
    (expected,) = torch.autograd.grad(nufft(x).abs().sum(), x)
    loss = nufft(x).abs().sum()
    nufft.points += 1
    nufft(x)
    larmor.torch.free_plans()
    del nufft
    assert torch.allclose(torch.autograd.grad(loss, x)[0], expected)


def test_points_that_change_without_a_new_version_are_followed(device):
    x, points = tensors(device, "forward")
    nufft = module(torch.nn.Parameter(points.detach().clone())).requires_grad_(False)
    nufft(x)
    nufft.requires_grad_(True)(x)
    nufft.points.data += 0.5
    assert nufft.requires_grad_(False)(x).allclose(nufft(x, points + 0.5))

    shared = scattered(7)
    nufft = module(torch.from_numpy(shared))
    nufft(x)
    shared += 0.5
    assert nufft(x).allclose(nufft(x, points + 0.5))


@pytest.mark.filterwarnings("ignore")
def test_forward_mode_and_points_in_half_precision_are_refused():
    x, points = (tensor.detach() for tensor in tensors("cpu", "forward"))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(module(points), (x,), (x,))
    with pytest.raises(TypeError, match="half precision"):
        module(points).bfloat16()(x)
