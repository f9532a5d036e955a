"""Operators that are pickled or copied, as data loaders and training frameworks do."""

import copy
import pickle

import larmor
import numpy as np
import pytest
from sums import SHAPE, distance, random, scattered


def moved_nufft(kind):
    nufft = larmor.Nufft(
        scattered(),
        SHAPE,
        units="cycles-per-metre",
        field_of_view=2,
        batch=2,
        device=kind.device,
    )
    nufft.set_points(kind.of(scattered(200, seed=1)))
    return nufft


def sense_with_a_field(kind):
    maps, field = kind.of(random((3, *SHAPE))), 50 * random(SHAPE).real.astype(float)
    times = np.linspace(0, 0.01, 300)
    sense = larmor.Sense(
        scattered(), maps, units="radians", field=field, times=times, device=kind.device
    )
    maps[...], field[...] = 0, 0
    return sense


def sense_of_a_stack(kind):
    planes = [np.c_[np.full(40, z * np.pi / 4), scattered(40)] for z in range(-4, 4)]
    maps = kind.of(random((2, 3, 8, *SHAPE), dtype="complex128"))
    return larmor.Sense(
        np.concatenate(planes), maps, units="radians", device=kind.device
    )


def sense_of_one_set(kind):
    maps = kind.of(random((1, 3, *SHAPE)))
    return larmor.Sense(scattered(), maps, units="radians", device=kind.device)


def type3(kind):
    positions = scattered(50, seed=1)
    plan = larmor.Type3(positions, scattered(), device=kind.device)
    positions[...] = 0
    return plan


@pytest.mark.parametrize(
    "make", [moved_nufft, sense_with_a_field, sense_of_a_stack, sense_of_one_set, type3]
)
@pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_the_operator_as_it_is_now(kind, make, copied):
    original = make(kind)
    original.set_weights(np.linspace(0, 2, original.output_shape[-1]))
    other = copied(original)
    assert repr(other) == repr(original)
    x = kind.of(random(original.input_shape, dtype=original.dtype))
    expected = [original.forward(x), original.normal(x)]
    original.set_weights(None)
    for actual, wanted in zip(
        [other.forward(x), other.normal(x)], expected, strict=True
    ):
        assert distance(kind.to_numpy(actual), kind.to_numpy(wanted)) < 2e-4
