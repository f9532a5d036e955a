"""Measures larmor, through a driver that the caller has started."""

from functools import partial
from statistics import median

import numpy as np
from driver import Driver, DriverError
from method import PLANS, SET_POINTS_REPEATS, gpu_peak, host_peak, median_seconds
from problem import Problem
from results import DIRECTIONS, Trial, quotient

TURNS = 5


def error(driver: Driver, problem: Problem, direction: str) -> float:
    parts = np.array(driver.ask(f"check {direction}"), np.float64)
    return problem.error(direction, parts[:, 0] + 1j * parts[:, 1])


def measure(
    driver: Driver, problem: Problem, mode: str, directions: tuple[str, ...]
) -> dict[str, Trial]:
    """The directions share one plan."""
    trials = {direction: Trial("larmor") for direction in directions}
    ask, gpu = driver.ask, driver.series.gpu
    try:
        ask("fill")
        with gpu_peak() if gpu else host_peak(driver.process.pid) as peak:
            for request in (f"plan {mode}", *directions):
                ask(request)
        for direction, trial in trials.items():
            trial.settings, trial.peak_bytes = ask("settings"), peak.bytes
            trial.error = error(driver, problem, direction)
            transform, fill = partial(ask, direction), partial(ask, "fill")
            trial.seconds = median_seconds(transform, fill, gpu)
        plan_seconds = median(ask(f"plan {mode}") for _ in range(PLANS))
        for trial in trials.values():
            trial.plan_seconds = plan_seconds
    except DriverError as failure:
        for trial in trials.values():
            trial.failure = str(failure)
    return trials


def add_set_points(driver: Driver, problem: Problem, trials: dict[str, Trial]) -> None:
    """Times new points on the plan that `measure` left, and checks it again."""
    ask = driver.ask
    try:
        ask("set other points")
        seconds = median_seconds(
            partial(ask, "set points"),
            partial(ask, "fill"),
            driver.series.gpu,
            repeats=SET_POINTS_REPEATS,
        )
        for direction, trial in trials.items():
            ask(direction)
            trial.error_after_set_points = error(driver, problem, direction)
            trial.set_points_seconds = seconds
    except DriverError as failure:
        for trial in trials.values():
            trial.set_points_failure = str(failure)


def time_ratios(first: Driver, second: Driver) -> dict[str, float]:
    """They take turns, since a shared machine's speed drifts over minutes."""

    def seconds(driver: Driver, direction: str) -> float:
        transform, fill = partial(driver.ask, direction), partial(driver.ask, "fill")
        return median_seconds(transform, fill, driver.series.gpu, repeats=TURNS)

    def ratio(direction: str) -> float:
        times = seconds(first, direction), seconds(second, direction)
        return quotient(*times) or 0.0

    for driver in first, second:
        driver.ask("plan default")
    return {each: median(ratio(each) for _ in range(TURNS)) for each in DIRECTIONS}
