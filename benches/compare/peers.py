"""Searches the peers' settings."""

import math
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import toeplitz
import trial
from libraries import LIBRARIES, Library
from problem import Problem
from results import Trial, accurate, fastest_with_points


class PeerError(Exception):
    """A peer raised an exception or crashed."""


class Peers:
    """The peers for the CPU or for the GPU, in a process that is replaced if it fails."""

    def __init__(self, gpu: bool, libraries: Sequence[Library] = LIBRARIES) -> None:
        self.worker: ProcessPoolExecutor | None = None
        self.versions: dict[str, str] = {}
        self.present: list[Library] = []
        self.missing: list[Trial] = []
        for library in (library for library in libraries if library.gpu == gpu):
            try:
                self.versions[library.name] = self.call(trial.version, library)
                self.present.append(library)
            except PeerError as error:
                self.versions[library.name] = f"missing ({error})"
                self.missing.append(Trial(library.name, failure="missing"))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        if self.worker is None:
            self.worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        future = self.worker.submit(function, *arguments)
        if error := future.exception():
            self.close()
            raise PeerError(f"{type(error).__name__}: {error}")
        return future.result()

    def close(self) -> None:
        if self.worker:
            self.worker.shutdown()
        self.worker = None

    def search(self, problem: Problem, direction: str) -> list[Trial]:
        trials = list(self.missing)
        for library in self.present:
            for settings in library.settings(problem, direction):
                leader = fastest_with_points(trials, problem.workload)
                best_sum = leader.seconds_with_points if leader else math.inf
                try:
                    arguments = library, problem, direction, settings, best_sum
                    result = self.call(trial.measure, *arguments)
                except PeerError as error:
                    result = Trial(library.name, failure=str(error))
                words = (f"{key}={value}" for key, value in settings.items())
                result.settings = " ".join(words) or "defaults"
                trials.append(result)
        return trials

    def toeplitz(self, problem: Problem) -> list[Trial]:
        """The normal operator, until one way to make its kernel is accurate."""
        trials = list(self.missing)
        for library, settings in product(self.present, toeplitz.KERNEL_SETTINGS):
            try:
                result = self.call(toeplitz.measure, library, problem, settings)
            except PeerError as error:
                trials.append(Trial(toeplitz.NAME, failure=str(error)))
                continue
            trials.append(result)
            if accurate([result], problem.workload):
                break
            result.failure = f"its error is {result.error:.1e}"
        # The next measurement gets the gigabytes that CuPy's pool and cuFFT's plans hold.
        self.close()
        return trials
