"""CSR products, batched least squares and row sorts, beside CuPy and PyTorch.

python3 benches/parts/against_peers.py [BINARY]     BINARY is a prebuilt benches/parts
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import cupy
import numpy as np
import torch
from cupyx.scipy.sparse import csr_matrix

TURNS = 5
REPEATS, SLOW_SECONDS = 10, 0.02

Jobs = dict[str, Callable[[], Any]]


def product(load: Callable[[str], Any]) -> Jobs:
    x, indptr = load("x"), load("indptr").astype("i4")
    parts = load("data"), load("indices").astype("i4"), indptr
    matrix = csr_matrix(parts, (len(indptr) - 1, x.shape[1]))
    if len(x) == 1:
        return {"CuPy": lambda: matrix @ x[0]}
    return {"CuPy": lambda: (matrix @ x.T).T}


def least_squares(load: Callable[[str], Any]) -> Jobs:
    k, y = torch.from_dlpack(load("k")), torch.from_dlpack(load("y"))[..., None]
    return {"PyTorch": lambda: torch.linalg.lstsq(k, y).solution}


def sort(load: Callable[[str], Any]) -> Jobs:
    x = load("x")
    tensor = torch.from_dlpack(x)
    return {"CuPy": lambda: cupy.sort(x), "PyTorch": lambda: tensor.sort().values}


def milliseconds(job: Callable[[], Any]) -> float:
    def seconds(repeats: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            job()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / repeats

    job()
    repeats = 1 if seconds(1) > SLOW_SECONDS else REPEATS
    return 1e3 * median(seconds(repeats) for _ in range(TURNS))


def row(case: dict[str, Any]) -> str:
    def load(name: str) -> Any:
        return cupy.load(Path(case["folder"], f"{name}.npy"))

    kinds = {"product": product, "least squares": least_squares, "sort": sort}
    jobs = kinds[case["kind"]](load)
    theirs, peer = min((milliseconds(job), name) for name, job in jobs.items())
    expected = cupy.asarray(jobs[peer]()).ravel().get()
    gap = np.linalg.norm(load("result").ravel().get() - expected)
    ours = case["milliseconds"]
    return (
        f"| {case['name']} | {peer} | {ours:.3g} / {theirs:.3g} | {theirs / ours:.2f} "
        f"| {gap / np.linalg.norm(expected):.0e} |"
    )


def main() -> None:
    command = sys.argv[1:] or [
        "cargo",
        "bench",
        "--features",
        "io",
        "--bench",
        "parts",
        "--",
    ]
    print(f"CuPy {cupy.__version__}, PyTorch {torch.__version__}")
    print(
        f"\n| On {torch.cuda.get_device_name()} | Peer | Time, ms | Speed-up | Distance |"
    )
    print("| --- | --- | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        lines = subprocess.check_output([*command, "cases", "cuda", folder], text=True)
        for line in lines.splitlines():
            print(row(json.loads(line)), flush=True)


if __name__ == "__main__":
    main()
