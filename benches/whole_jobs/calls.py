"""Jobs that are one call of `larmor.reconstruct`."""

import logging
import re
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from types import ModuleType
from typing import Any

import larmor
import numpy as np
from jobs import Job, error, simulate

PILOT_ITERATIONS = 10
"""They estimate the noise, and the notes do not count them."""
VIRTUAL_COILS = 16


def milliseconds(run: Callable[[], object], xp: ModuleType, repeats: int) -> float:
    """The median, after a first run."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        run()
        if xp is not np:
            xp.cuda.runtime.deviceSynchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return median(times[1:])


def iterations(notes: str) -> int:
    found = re.search(r"solver .*iteration (\d+)", notes)
    assert found, notes
    return PILOT_ITERATIONS + int(found[1])


def with_notes(run: Callable[[], Any]) -> tuple[Any, str]:
    notes: list[str] = []
    logger = logging.getLogger("larmor")

    def keep(record: logging.LogRecord) -> bool:
        notes.append(record.getMessage())
        return False

    logger.setLevel(logging.INFO)
    logger.addFilter(keep)
    result = run()
    logger.removeFilter(keep)
    return result, "\n".join(notes)


def normal_milliseconds(job: Job, xp: ModuleType) -> float:
    """Of one normal operator with as many coils as the solver has."""
    maps = np.ones((min(job.coils, VIRTUAL_COILS), *job.shape), "c8")
    device = "cpu" if xp is np else "cuda"
    sense = larmor.Sense(job.points, maps, device=device, **job.keywords())
    x, out = xp.ones(sense.input_shape, "c8"), xp.empty(sense.input_shape, "c8")
    queued = 2 if xp is np else 10
    return (
        milliseconds(lambda: [sense.normal(x, out) for _ in range(queued)], xp, 2)
        / queued
    )


def simulate_for(device: str, job: Job, xp: ModuleType) -> tuple[Any, Any]:
    """Only CUDA takes CuPy's arrays, so OpenCL's times include the uploads."""
    samples, truth = simulate(job, xp)
    if device.startswith("opencl"):
        return xp.asnumpy(samples), xp.asnumpy(truth)
    return samples, truth


def row(job: Job, xp: ModuleType, device: str, repeats: int) -> str:
    samples, truth = simulate_for(device, job, xp)
    run = partial(
        larmor.reconstruct,
        samples,
        job.points,
        job.shape,
        device=device,
        **job.keywords(),
    )
    image, notes = with_notes(run)
    whole = milliseconds(run, xp, repeats)
    count = iterations(notes)
    ratio = whole / (count * normal_milliseconds(job, xp))
    return f"| {job.name} | {device} | {whole:.1f} ms | {count} | {ratio:.1f} | {error(image, truth):.4f} |"


def prepared_milliseconds(job: Job, xp: ModuleType, device: str, repeats: int) -> float:
    """Of one frame through a prepared reconstruction."""
    samples, _ = simulate_for(device, job, xp)
    stream = larmor.prepare(
        samples, job.points, job.shape, device=device, **job.keywords()
    )
    return milliseconds(partial(stream, samples), xp, repeats)
