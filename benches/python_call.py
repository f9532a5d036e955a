"""What a call from Python costs on radial2d, beyond the same call from Rust.

python3 benches/python_call.py [BINARY]     BINARY is a prebuilt benches/parts
"""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import cupy
import larmor
import numpy as np
import torch

CALLS, QUEUED = 1000, 100


def microseconds(call: Callable[[], object], wait: Callable[[], object]) -> list[float]:
    """Waiting after each call, and after many. `benches/parts` does the same."""

    def each_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return 1e6 * (time.perf_counter() - start) / calls

    return [median(each_of(n) for _ in range(CALLS // n)) for n in (1, QUEUED)]


def main() -> None:
    cargo = ["cargo", "bench", "--features", "io", "--bench", "parts", "--"]
    printed = subprocess.check_output([*(sys.argv[1:] or cargo), "call", "cuda"])
    rust = [float(word) for word in printed.split()]
    angles = np.arange(402) * np.pi * (5**0.5 - 1) / 2
    directions = np.stack([np.cos(angles), np.sin(angles)], -1)
    radii = np.linspace(-np.pi, np.pi, 512, endpoint=False)
    points = (directions[:, None] * radii[:, None]).reshape(-1, 2)
    plan = larmor.Nufft(points, (256, 256), units="radians", batch=32, device="cuda")

    print(
        f"| On {torch.cuda.get_device_name()} | Waiting, µs | More | Queued, µs | More |"
    )
    print("| --- | --: | --: | --: | --: |")
    print(f"| Rust | {rust[0]:.1f} | | {rust[1]:.1f} | |")
    with torch.cuda.stream(torch.cuda.Stream()) as _, cupy.cuda.Stream() as stream:
        tensor = torch.ones(plan.input_shape, dtype=torch.complex64, device="cuda")
        for name, x, wait in (
            ("PyTorch", tensor, torch.cuda.current_stream().synchronize),
            ("CuPy", cupy.ones(plan.input_shape, "complex64"), stream.synchronize),
        ):
            for label, out in (name, None), (f"{name}, with `out`", plan.forward(x)):
                times = microseconds(partial(plan.forward, x, out), wait)
                cells = (f"{t:.1f} | {t - r:.1f}" for t, r in zip(times, rust))
                print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
