"""On a GPU: work keeps the order of the caller's stream, and the host does not wait."""

import pickle
from functools import partial

import larmor
import pytest
from sums import distance, radial, random

SHAPE, K = (256, 256), radial(402, 512)
SPIN_CYCLES = 400_000_000


@pytest.fixture
def case(cuda):
    nufft = larmor.Nufft(K, SHAPE, units="radians", batch=32, device=cuda)
    x = random(nufft.input_shape)
    return nufft, x, nufft.adjoint(nufft.forward(x))


def test_pytorch_on_a_side_stream(case):
    import torch

    nufft, values, expected = case
    late, stream = torch.from_numpy(values).cuda(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # The first round loads kernels and fills the allocator, which may wait.
        # Its sign differs, so that what it leaves in memory is no right answer.
        for cycles, sign in (1, -1), (SPIN_CYCLES, 1):
            result = None
            x = torch.zeros_like(late)
            torch.cuda._sleep(cycles)
            torch.mul(late, sign, out=x)
            result = nufft.adjoint(nufft.forward(x)).clone()
            x.zero_()
            is_queued = not stream.query()
            stream.synchronize()
            del x
    assert is_queued
    assert distance(result.cpu().numpy(), expected) < 1e-5


def test_cupy_on_a_side_stream(case):
    import cupy

    nufft, values, expected = case
    spin = cupy.RawKernel(
        """extern "C" __global__ void spin(long long cycles) {
            for (long long start = clock64(); clock64() - start < cycles;) {}
        }""",
        "spin",
    )
    with cupy.cuda.Stream(non_blocking=True) as stream:
        late = cupy.asarray(values)
        for cycles, sign in (1, -1), (SPIN_CYCLES, 1):
            result = None
            x = cupy.zeros_like(late)
            spin((1,), (1,), (cupy.int64(cycles),))
            cupy.multiply(late, sign, out=x)
            result = nufft.adjoint(nufft.forward(x)).copy()
            x[...] = 0
            is_queued = not stream.done
            stream.synchronize()
            del x
    assert is_queued
    assert distance(result.get(), expected) < 1e-5


def test_arrays_on_another_device_or_of_another_library_are_refused(cuda):
    import cupy
    import torch

    def plan(device):
        return larmor.Nufft(K[:9], (4, 4), units="radians", device=device)

    x = torch.zeros(4, 4, dtype=torch.complex64, device=cuda)
    with pytest.raises(ValueError, match="`x` is on cuda:0, but .* cpu"):
        plan("cpu").forward(x)
    with pytest.raises(ValueError, match="`out` is on cpu"):
        plan(cuda).forward(x, out=torch.zeros(9, dtype=x.dtype))
    with pytest.raises(TypeError, match="`out` must be a PyTorch array"):
        plan(cuda).forward(x, out=cupy.zeros(9, "complex64"))


@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize("precision", ["f4", "f8"])
def test_plans_start_from_points_on_the_gpu(cuda, library, precision):
    module = pytest.importorskip(library)

    def there(x):
        return module.asarray(x) if library == "cupy" else module.asarray(x).cuda()

    k = radial(40, 32).astype(precision)
    positions = (k[::3] + 2).copy()
    for make, arrays in (
        (partial(larmor.Nufft, shape=(16, 16), units="radians"), [k]),
        (larmor.Type3, [positions, k]),
    ):
        expected, given = make(*arrays), [there(x) for x in arrays]
        plans = [make(*given, device=device) for device in (cuda, "cpu")]
        plans.append(make(*given[:-1], arrays[-1], device=cuda))
        for points in given:
            points *= 0
        x = random(expected.input_shape)
        for plan in (*plans, pickle.loads(pickle.dumps(plans[0]))):
            assert distance(plan.forward(x), expected.forward(x)) < 3e-4
            assert distance(plan.normal(x), expected.normal(x)) < 3e-4
