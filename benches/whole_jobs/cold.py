"""A program that times the first call of `larmor.reconstruct` for each of some pickled scans."""

import pickle
import sys
import time
from pathlib import Path

import cupy
import larmor


def main(scans: Path, device: str) -> None:
    for job, samples in pickle.loads(scans.read_bytes()):
        if device.startswith("cuda"):
            samples = cupy.asarray(samples)
        start = time.perf_counter()
        larmor.reconstruct(
            samples, job.points, job.shape, device=device, **job.keywords()
        )
        cupy.cuda.runtime.deviceSynchronize()
        print(time.perf_counter() - start, file=sys.stderr)


main(Path(sys.argv[1]), sys.argv[2])
