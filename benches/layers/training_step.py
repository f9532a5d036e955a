"""The MRI layers of a training step, forward and backward. docs/performance.md has the method.

    python3 benches/layers/training_step.py     # needs larmor, CuPy, torchkbnufft, mri-nufft and cufinufft

Each library runs in a process of its own, so that the GPU's memory is its alone.
"""

import json
import math
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from layers import Layers, Library, mri_nufft, ours, torchkbnufft
from torch import Tensor

SHAPE, BATCH, COILS, SPOKES = (320, 320), 8, 15, 64
LAYERS, ITERATIONS, STEPS = 5, 10, 3

LIBRARIES: dict[str, Callable[[], Library]] = {
    "larmor": partial(ours, SHAPE),
    "torchkbnufft": partial(torchkbnufft, SHAPE, 2),
    "torchkbnufft, grid 1.25": partial(torchkbnufft, SHAPE, 1.25),
    "mri-nufft, 15 coils at once": partial(mri_nufft, SHAPE, COILS, 2),
    "mri-nufft, the same, grid 1.25": partial(mri_nufft, SHAPE, COILS, 1.25),
}


def random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.complex64, device="cuda")


def new_scan() -> tuple[Tensor, Tensor]:
    """Points and maps."""
    angles = math.pi * (torch.arange(SPOKES) + torch.rand(BATCH, 1)) / SPOKES
    readout = torch.linspace(-3.14, 3.14, 2 * SHAPE[0])
    k = torch.exp(1j * angles)[..., None] * readout
    maps = random(BATCH, COILS, *SHAPE)
    return torch.view_as_real(k).reshape(BATCH, -1, 2).cuda(), maps.div_(
        math.sqrt(COILS)
    )


def gradient_steps(layers: Layers, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    for _ in range(LAYERS):
        x = x - weight * 1e-7 * layers.adjoint(layers.forward(x) - y)
    return x


def solves(layers: Layers, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    for _ in range(LAYERS):
        x = layers.solve(y, x, weight * y.shape[-1], ITERATIONS)
    return x


def error(library: Library) -> float:
    """Of the forward transform at some of the last item's samples."""
    (points, maps), x = new_scan(), random(BATCH, *SHAPE)
    actual = library(points, maps).forward(x)[-1, 0, ::211]
    rows, columns = (
        torch.exp(-1j * k.double()[:, None] * (torch.arange(n).cuda() - n // 2))
        for k, n in zip(points[-1, ::211].T, SHAPE)
    )
    exact = ((rows @ (maps[-1, 0] * x[-1]).cdouble()) * columns).sum(1)
    return float((actual - exact).norm() / exact.norm())


def peak_megabytes(run: Callable[[], object], free_at_first: int) -> float:
    """As the driver counts it, so with what any library's allocator keeps."""
    least, is_done = [free_at_first], threading.Event()

    def watch() -> None:
        while not is_done.wait(1e-3):
            least[0] = min(least[0], torch.cuda.mem_get_info()[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    run()
    is_done.set()
    watcher.join()
    return (free_at_first - min(least[0], torch.cuda.mem_get_info()[0])) / 1e6


def measure(name: str) -> list[float]:
    torch.manual_seed(0)
    free = torch.cuda.mem_get_info()[0]
    library = LIBRARIES[name]()
    x = random(BATCH, *SHAPE).requires_grad_()
    y = random(BATCH, COILS, 2 * SHAPE[0] * SPOKES)
    weight = torch.ones((), device="cuda", requires_grad=True)

    def step(network: Callable[..., Tensor]) -> float:
        points, maps = new_scan()
        torch.cuda.synchronize()
        start = time.perf_counter()
        network(library(points, maps), x, y, weight).abs().sum().backward()
        torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start)

    figures = []
    for network in gradient_steps, solves:
        step(network)
        figures.append(peak_megabytes(partial(step, network), free))
        figures.append(median(step(network) for _ in range(STEPS)))
    return [*figures, error(library)]


def main() -> None:
    print(
        "| Library | Gradient steps, ms | Over larmor | MB | Solves, ms | Over larmor | MB | Error |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    own: list[float] = []
    for name in LIBRARIES:
        output = subprocess.check_output([sys.executable, __file__, name], text=True)
        figures = json.loads(output.splitlines()[-1])
        own = own or figures
        cells = (
            f"{figures[at]:.1f} | {figures[at] / own[at]:.1f} | {figures[at - 1]:.0f}"
            for at in (1, 3)
        )
        print(f"| {name} | {' | '.join(cells)} | {figures[4]:.1e} |", flush=True)


if len(sys.argv) > 1:
    print(json.dumps(measure(sys.argv[1])))
else:
    main()
