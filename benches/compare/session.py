"""The order of a run's measurements. One that fails leaves the others standing."""

import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import ours
import startup
from driver import Driver, DriverError
from peers import Peers
from prepare import prepare
from problem import Problem
from results import DIRECTIONS, NEIGHBOURS, Row, Run, Series, Trial


class Session:
    def __init__(
        self, binary: Path, series: list[Series], run: Run, saved: Path | None
    ) -> None:
        self.binary, self.series, self.run, self.saved = binary, series, run, saved
        self.defaults = [each for each in series if each.mode == "default"]
        self.peers: dict[bool, Peers] = {}
        self.start = time.monotonic()

    def progress(self, words: str) -> None:
        print(f"[{time.monotonic() - self.start:5.1f} s] {words}", file=sys.stderr)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        self.progress(name)
        try:
            yield
        except Exception as error:  # noqa: BLE001
            traceback.print_exc()
            self.run.failures.append(f"{name}: {type(error).__name__}: {error}")
        if self.saved:
            self.run.save(self.saved)

    def normal_series(self, problem: Problem) -> list[Series]:
        """On a CPU, a three-dimensional operator would take minutes."""
        workload = problem.workload
        affordable = (s for s in self.defaults if s.gpu or len(workload.shape) < 3)
        return list(affordable) if workload.sense else []

    def measure(self, problems: list[Problem]) -> None:
        jobs = [("transforms", problem, self.series) for problem in problems]
        jobs += [("normal", p, s) for p in problems if (s := self.normal_series(p))]
        self.progress("exact values and kernels")
        with ThreadPoolExecutor() as pool:
            kinds = {series.gpu for series in self.series}
            starting = {gpu: pool.submit(Peers, gpu) for gpu in kinds}
            unexported = prepare(self.binary, jobs)
        self.peers = {gpu: future.result() for gpu, future in starting.items()}
        for group in self.peers.values():
            self.run.setup |= group.versions
        comparisons = {"transforms": self.transforms, "normal": self.normal}
        for subject, problem, series in jobs:
            with self.step(f"{problem.workload.name}, {subject}"):
                if failure := unexported.get((subject, problem)):
                    raise DriverError(failure)
                comparisons[subject](problem, series)
        for group in self.peers.values():
            group.close()
        named = {problem.workload.name: problem for problem in problems}
        for name, neighbour in NEIGHBOURS.items():
            if name in named and neighbour in named:
                with self.step(f"{name} over {neighbour}"):
                    self.scaling(named[name], named[neighbour])
        if startup.WORKLOAD in named:
            for each in self.defaults:
                with self.step(f"start-up, {each.label}"):
                    self.run.startups += startup.measure(self.binary, each)
        self.progress("done")

    @contextmanager
    def drivers(
        self, subject: str, problem: Problem, series: list[Series]
    ) -> Iterator[list[Driver]]:
        """They start side by side, and are all idle before the first is timed."""
        with ExitStack() as stack:
            started = []
            for each in series:
                driver = Driver(self.binary, subject, problem.workload, each)
                started.append(stack.enter_context(closing(driver)))
            for driver in started:
                # The next request reports it.
                with suppress(DriverError):
                    driver.ask("fill")
            yield started

    def transforms(self, problem: Problem, series: list[Series]) -> None:
        peers = {
            (gpu, direction): group.search(problem, direction)
            for gpu, group in self.peers.items()
            for direction in DIRECTIONS
        }
        self.progress("  peers are done")
        with self.drivers("transforms", problem, series) as drivers:
            for each, driver in zip(series, drivers, strict=True):
                trials = ours.measure(driver, problem, each.mode, DIRECTIONS)
                self.run.rows += [
                    row(problem, direction, each, trial, peers[each.gpu, direction])
                    for direction, trial in trials.items()
                ]
                if each.label == each.baseline:
                    ours.add_set_points(driver, problem, trials)
                driver.close()

    def scaling(self, problem: Problem, neighbour: Problem) -> None:
        for each in (each for each in self.series if each.label == each.baseline):
            with (
                self.drivers("transforms", problem, [each]) as (first,),
                self.drivers("transforms", neighbour, [each]) as (second,),
            ):
                ratios = ours.time_ratios(first, second)
            for found in self.run.rows:
                if (found.workload, found.device) == (problem.workload, each.label):
                    found.ours.over_neighbour = ratios[found.direction]

    def normal(self, problem: Problem, series: list[Series]) -> None:
        def trial(driver: Driver, mode: str) -> Trial:
            return ours.measure(driver, problem, mode, ("normal",))["normal"]

        cufft = self.peers[True].toeplitz(problem) if True in self.peers else []
        with self.drivers("normal", problem, series) as drivers:
            for each, driver in zip(series, drivers, strict=True):
                mine, rivals = trial(driver, "default"), cufft
                if not each.gpu:
                    rivals = [trial(driver, "gridding")]
                    rivals[0].library = "larmor by gridding"
                self.run.normal.append(row(problem, "normal", each, mine, rivals))
                driver.close()


def row(
    problem: Problem, direction: str, series: Series, mine: Trial, peers: list[Trial]
) -> Row:
    workload, samples = problem.workload, problem.samples
    return Row(workload, samples, direction, series.label, mine, peers, series.baseline)
