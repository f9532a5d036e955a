"""The peers: their settings, and how to plan with each."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from problem import Problem

THREADS = (
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
)

Settings = dict[str, float]


@dataclass(frozen=True)
class Plan:
    # Takes the input and the output, which are NumPy or CuPy arrays.
    transform: Callable[[Any, Any], object]
    # Does what new points would take, with the same ones.
    set_points: Callable[[], object]


# Takes the problem, the direction, the points and the settings.
Planner = Callable[[Problem, str, Any, Settings], Plan]


@dataclass(frozen=True)
class Library:
    name: str
    module: str
    gpu: bool
    # Whether it takes the points as one row for each axis, or one for each sample.
    points_by_axis: bool
    settings: Callable[[Problem, str], list[Settings]]
    plan: Planner


def plan_flatiron(
    module: Any, problem: Problem, direction: str, axes: Any, settings: dict[str, Any]
) -> Plan:
    kind, sign = (2, -1) if direction == "forward" else (1, 1)
    w = problem.workload
    dtype = "complex128" if w.double else "complex64"
    plan = module.Plan(kind, w.shape, w.batch, w.tolerance, sign, dtype, **settings)
    plan.setpts(*axes)
    return Plan(plan.execute, lambda: plan.setpts(*axes))


def cufinufft_settings(problem: Problem, direction: str) -> list[Settings]:
    """The likely winners first, so that slow ones are dropped after one run."""
    methods = (1, 2) if direction == "forward" else (3, 2, 1)
    batch = problem.workload.batch
    sizes = sorted({batch, min(batch, 8)}, reverse=True)
    searched: list[Settings] = [
        {"gpu_method": method, "upsampfac": factor, "gpu_maxbatchsize": size}
        for method, factor, size in itertools.product(methods, (2.0, 1.25), sizes)
    ]
    # Leaving the points unsorted can win where set-points counts. Spreading them in 3D with
    # the wide window of a small grid only costs time.
    spreads_3d = direction == "adjoint" and len(problem.workload.shape) == 3
    unsorted: list[Settings] = [
        {"gpu_method": 1, "gpu_sort": 0, "upsampfac": factor, "gpu_maxbatchsize": batch}
        for factor in ((2.0,) if spreads_3d else (2.0, 1.25))
    ]
    return [*searched, {}, *unsorted]


def plan_cufinufft(
    problem: Problem, direction: str, axes: Any, settings: Settings
) -> Plan:
    import cufinufft

    return plan_flatiron(cufinufft, problem, direction, axes, settings)


def finufft_settings(problem: Problem, direction: str) -> list[Settings]:
    return [{}, {"upsampfac": 2.0}, {"upsampfac": 1.25}]


def plan_finufft(
    problem: Problem, direction: str, axes: Any, settings: Settings
) -> Plan:
    import finufft

    options = {"nthreads": THREADS, **settings}
    return plan_flatiron(finufft, problem, direction, axes, options)


def ducc_settings(problem: Problem, direction: str) -> list[Settings]:
    """It chooses its grid and window by itself."""
    return [{}]


def plan_ducc(
    problem: Problem, direction: str, points: Any, settings: Settings
) -> Plan:
    import ducc0

    # It has no way to take new points but a new plan.
    make_plan = partial(
        ducc0.nufft.plan,
        nu2u=direction == "adjoint",
        coord=points,
        grid_shape=problem.workload.shape,
        epsilon=problem.workload.tolerance,
        nthreads=THREADS,
    )
    plan = make_plan()

    def transform(source: Any, out: Any) -> object:
        if direction == "forward":
            return plan.u2nu(grid=source, forward=True, out=out)
        return plan.nu2u(points=source, forward=False, out=out)

    return Plan(transform, make_plan)


LIBRARIES = (
    Library("cuFINUFFT", "cufinufft", True, True, cufinufft_settings, plan_cufinufft),
    Library("ducc", "ducc0", False, False, ducc_settings, plan_ducc),
    Library("FINUFFT", "finufft", False, True, finufft_settings, plan_finufft),
)
