"""Against mri-nufft's exact transform, and its FINUFFT backend for what that lacks."""

import pickle

import larmor.mrinufft  # noqa: F401
import numpy as np
import pytest
from mrinufft import get_operator
from sums import SHAPE, distance, radial, random, scattered

pytestmark = pytest.mark.filterwarnings("ignore:Samples will be rescaled")

K = (scattered() / (2 * np.pi)).astype("float32")
MAPS = random((3, *SHAPE), 4)


def assert_alike(kind, ours, theirs):
    x, y = random(ours.img_full_shape), random(ours.ksp_full_shape, 1)
    for name, arguments in ("op", [x]), ("adj_op", [y]):
        expected = getattr(theirs, name)(*arguments)
        actual = getattr(ours, name)(*map(kind.of, arguments))
        assert (type(actual), actual.shape) == (type(kind.of(x)), expected.shape)
        assert distance(kind.to_numpy(actual), expected) < 1e-4


@pytest.mark.parametrize(
    "settings", [{}, {"n_coils": 3}, {"n_coils": 3, "smaps": MAPS}]
)
def test_it_agrees_with_the_exact_backend(kind, settings):
    ours = get_operator("larmor")(K, SHAPE, device=kind.device, **settings)
    assert_alike(kind, ours, get_operator("numpy")(K, SHAPE, **settings))
    ours.samples = K[::-2].copy()
    assert_alike(kind, ours, get_operator("numpy")(K[::-2], SHAPE, **settings))


@pytest.mark.parametrize("smaps", [None, MAPS])
def test_batches_and_density_are_as_with_finufft(kind, smaps):
    density = np.linspace(1, 2, len(K), dtype="float32")
    settings = {"n_coils": 3, "n_batchs": 2, "smaps": smaps, "density": density}
    ours = get_operator("larmor")(K, SHAPE, device=kind.device, **settings)
    theirs = get_operator("finufft")(K, SHAPE, **settings)
    assert ours.get_lipschitz_cst(99) == pytest.approx(
        theirs.get_lipschitz_cst(99), 0.1
    )
    assert_alike(kind, ours, theirs)


def test_maps_edited_in_place_apply_and_a_pickle_has_them(kind):
    ours, theirs = (
        get_operator(name)(K, SHAPE, n_coils=3, smaps=MAPS.copy(), **settings)
        for name, settings in [("larmor", {"device": kind.device}), ("finufft", {})]
    )
    assert_alike(kind, ours, theirs)
    ours.smaps[1] = theirs.smaps[1] = 0
    assert_alike(kind, ours, theirs)
    assert_alike(kind, pickle.loads(pickle.dumps(ours)), theirs)


@pytest.mark.parametrize("batches", [1, 2])
@pytest.mark.parametrize(
    "settings", [{}, {"n_coils": 3}, {"n_coils": 3, "smaps": MAPS}]
)
def test_data_consistency_is_as_with_finufft(batches, settings):
    ours, theirs = (
        get_operator(name)(K, SHAPE, n_batchs=batches, **settings)
        for name in ("larmor", "finufft")
    )
    x, y = random(ours.img_full_shape), random(ours.ksp_full_shape, 1)
    actual, expected = ours.data_consistency(x, y), theirs.data_consistency(x, y)
    assert actual.shape == expected.shape
    assert distance(actual, expected) < 2e-4


def test_samples_with_another_number_of_axes_are_refused():
    with pytest.raises(ValueError, match="`samples` has shape"):
        get_operator("larmor")(scattered(axes=3), SHAPE)


def test_a_tolerance_of_zero_is_refused():
    with pytest.raises(ValueError, match="`tolerance` is 0"):
        get_operator("larmor")(K, SHAPE, tol=0, device="cpu").op(random(SHAPE))


def test_its_own_density_makes_the_adjoint_an_inverse():
    nufft = get_operator("larmor")(radial(55, 64), (32, 32), density=True)
    x = np.exp(-(((np.indices((32, 32)) - 16) / 6) ** 2).sum(0))
    assert distance(nufft.adj_op(nufft.op(x)), x) < 0.1


def test_gradients_are_as_with_finufft():
    import torch

    def gradients(backend):
        build = get_operator(backend, wrt_data=True, wrt_traj=True)
        nufft = build(K, SHAPE, n_coils=3, smaps=MAPS, squeeze_dims=False)
        x = torch.tensor(random((1, 1, *SHAPE)), requires_grad=True)
        nufft.adj_op(nufft.op(x)).abs().square().sum().backward()
        return x.grad.numpy(), nufft.samples.grad.numpy()

    for ours, theirs in zip(gradients("larmor"), gradients("finufft"), strict=True):
        assert distance(ours, theirs) < 1e-3
