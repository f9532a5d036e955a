"""The kinds of array under test. LARMOR_TEST_DEVICES=cuda makes those on a GPU a must."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import larmor
import numpy as np
import pytest

FOUND = [device.name for device in larmor.devices()]
NEEDS_CUDA = "cuda" in os.environ.get("LARMOR_TEST_DEVICES", "")


@dataclass
class Kind:
    device: str
    of: Callable
    to_numpy: Callable


def require_cuda():
    if "cuda:0" not in FOUND:
        assert not NEEDS_CUDA
        pytest.skip("there is no CUDA device")


def torch_kind(device):
    import torch

    return Kind(
        device,
        lambda x: torch.from_numpy(np.array(x)).to(device),
        lambda x: x.numpy(force=True),
    )


@pytest.fixture(params=["numpy", "torch", "numpy on cuda", "torch on cuda", "cupy"])
def kind(request):
    if request.param not in ("numpy", "torch"):
        require_cuda()
    match request.param.split(" on "):
        case ["numpy", *device]:
            return Kind("cuda:0" if device else "cpu", np.array, np.asarray)
        case ["torch", *device]:
            return torch_kind("cuda:0" if device else "cpu")
    import cupy

    return Kind("cuda:0", cupy.array, cupy.asnumpy)


@pytest.fixture
def cuda():
    require_cuda()
    return "cuda:0"


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    if request.param != "cpu":
        require_cuda()
    return request.param
