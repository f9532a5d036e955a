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


def test_pipe_takes_its_options():
    k, pipe = radial(25, 32), get_operator("larmor").pipe
    usual = pipe(k, (16, 16))
    nufft = get_operator("finufft")(k, (16, 16), density=usual)
    assert abs(
        nufft.adj_op(nufft.op(np.ones((16, 16), complex)))
    ).mean() == pytest.approx(1, 1e-3)
    gains = pipe(k, (16, 16), normalize=False) / usual
    assert np.ptp(gains) < 1e-4 < abs(gains[0] - 1)
    assert np.ptp(pipe(k, (16, 16), max_iter=0)) == 0
    assert distance(pipe(k, (16, 16), osf=3), usual) > 0.01
    with pytest.raises(TypeError, match="maxiter"):
        pipe(k, (16, 16), maxiter=3)


def test_the_transforms_of_coil_images_leave_the_maps_out():
    ours = get_operator("larmor")(K, SHAPE, n_coils=3, smaps=MAPS)
    theirs = get_operator("numpy")(K, SHAPE, n_coils=3)
    x, y = random((3, *SHAPE)), random((3, len(K)), 1)
    samples, images = np.empty_like(y), np.empty_like(x)
    ours._op(x, samples)
    ours._adj_op(y, images)
    assert distance(samples, theirs.op(x)) < 1e-4
    assert distance(images, theirs.adj_op(y)) < 1e-4
