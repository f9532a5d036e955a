"""Measures one setting of a peer. This runs in a worker process, which may crash."""

import ctypes
import importlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from statistics import median
from typing import Any

import numpy as np
from libraries import Library, Settings
from method import PLANS, SET_POINTS_REPEATS, gpu_peak, host_peak, median_seconds
from problem import Problem
from results import SLACK, Trial

FILL_BYTES = 512 << 20


class Clock:
    """Times work on NumPy's or on CuPy's arrays."""

    def __init__(self, gpu: bool) -> None:
        self.gpu = gpu
        self.xp = importlib.import_module("cupy" if gpu else "numpy")
        self.scratch = self.xp.empty(FILL_BYTES // 4 if gpu else 0, np.float32)

    def synchronize(self) -> None:
        if self.gpu:
            self.xp.cuda.runtime.deviceSynchronize()

    def seconds(self, *steps: Callable[[], object]) -> float:
        self.synchronize()
        start = time.perf_counter()
        for step in steps:
            step()
        self.synchronize()
        return time.perf_counter() - start

    def fill(self) -> None:
        self.scratch.fill(1)

    def to_host(self, values: Any) -> np.ndarray:
        return values.get() if self.gpu else values


class Operands(Clock):
    """A problem's arrays, where the library needs them."""

    def __init__(self, library: Library, problem: Problem, direction: str) -> None:
        super().__init__(library.gpu)
        xp = self.xp
        points = xp.asarray(problem.points())
        by_axis = library.points_by_axis
        self.points = [axis.copy() for axis in points.T] if by_axis else points
        self.source, self.out = (
            xp.empty((problem.workload.batch, *shape), problem.complex)
            for shape in problem.shapes(direction)
        )
        self.source[...] = xp.asarray(problem.input(direction))
        self.spots = xp.asarray(problem.spots(direction))

    def spot_values(self) -> np.ndarray:
        return self.to_host(self.out[-1].ravel()[self.spots])


operands_for = lru_cache(maxsize=1)(Operands)


def version(library: Library) -> str:
    text = importlib.import_module(library.module).__version__
    if library.gpu:
        import cupy

        runtime = cupy.cuda.runtime
        major, minor = divmod(runtime.driverGetVersion() // 10, 100)
        text += f", through CuPy {cupy.__version__}, driver for CUDA {major}.{minor}"
    return text


def release_freed_memory() -> None:
    """Memory that glibc keeps from the last trial would hide part of this one's."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def measure(
    library: Library,
    problem: Problem,
    direction: str,
    settings: Settings,
    best_sum: float,
) -> Trial:
    """`best_sum` is the time to beat, for set-points and a transform."""
    trial = Trial(library.name)
    operands = operands_for(library, problem, direction)
    plans = []

    def plan() -> None:
        plans.append(library.plan(problem, direction, operands.points, settings))

    def transform() -> None:
        plans[0].transform(operands.source, operands.out)

    # A setting that writes nothing must not pass with the last one's output.
    operands.seconds(operands.fill, lambda: operands.out.fill(0))
    release_freed_memory()
    with gpu_peak() if library.gpu else host_peak(os.getpid()) as peak:
        try:
            plan()
            transform()
        except RuntimeError as refusal:
            # A fault on the GPU, unlike a refusal, is raised again here.
            operands.synchronize()
            return Trial(library.name, failure=f"refused: {refusal}")
        operands.seconds(transform)
    trial.peak_bytes = peak.bytes
    trial.error = problem.error(direction, operands.spot_values())
    if not trial.error <= SLACK * problem.workload.tolerance:
        trial.failure = f"its error is {trial.error:.1e}"
        return trial
    trial.seconds = median_seconds(
        lambda: operands.seconds(operands.fill, transform),
        lambda: operands.seconds(operands.fill),
        library.gpu,
        best_sum,
    )
    if trial.seconds <= best_sum:
        try:
            operands.seconds(plans[0].set_points)
            trial.set_points_seconds = median_seconds(
                lambda: operands.seconds(operands.fill, plans[0].set_points),
                lambda: operands.seconds(operands.fill),
                library.gpu,
                repeats=SET_POINTS_REPEATS,
            )
        except RuntimeError as failure:
            trial.set_points_failure = str(failure)
            return trial
    times = []
    for _ in range(PLANS):
        plans.clear()
        times.append(operands.seconds(plan))
    trial.plan_seconds = median(times)
    return trial
