"""Operators that are pickled or copied, as data loaders and training frameworks do."""

import copy
import pickle
import subprocess
import sys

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


def stack(kind):
    planes = [np.c_[np.full(40, z * np.pi / 4), scattered(40)] for z in range(-4, 4)]
    return larmor.StackedNufft(
        np.concatenate(planes),
        (8, *SHAPE),
        units="radians",
        batch=2,
        device=kind.device,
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
    "make",
    [moved_nufft, sense_with_a_field, sense_of_a_stack, sense_of_one_set, stack, type3],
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


FORKED = """
import os, sys, larmor, numpy as np
make = lambda: larmor.Nufft([0.5], (4,), units="radians", device="opencl")
plan, x = make(), np.ones(4, "c8")
plan.forward(x)
if os.fork() == 0:
    for call in make, lambda: plan.forward(x):
        try:
            call()
        except (RuntimeError, ValueError) as error:
            print(error, flush=True)
    os._exit(0)
os.wait()
plan.forward(x)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_child_that_was_forked_after_opencl_is_told_to_spawn():
    if "opencl:0" not in [device.name for device in larmor.devices()]:
        pytest.skip("there is no OpenCL device")
    command = [sys.executable, "-c", FORKED]
    output = subprocess.check_output(command, text=True, timeout=120)
    assert output.count("spawn") == 2
