"""The work that is not timed. It runs on all cores, and ends before any timing starts."""

import math
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from driver import call, patience
from libraries import THREADS
from problem import Problem
from results import DIRECTIONS, Series


def export(binary: Path, subject: str, problem: Problem) -> None:
    problem.directory.mkdir(exist_ok=True)
    call(binary, "export", subject, problem.workload.name, str(problem.directory))


def compile_kernels(
    binary: Path, subject: str, problem: Problem, modes: list[Series]
) -> None:
    """Fills the kernel cache for one device. A failure recurs when it is measured."""
    directions = DIRECTIONS if subject == "transforms" else ("normal",)
    requests = ["fill"]
    for series in modes:
        requests += [f"plan {series.mode}", *directions, f"check {directions[0]}"]
    with suppress(subprocess.SubprocessError):
        call(
            binary,
            *(subject, problem.workload.name, modes[0].device),
            input="\n".join(requests),
            stderr=subprocess.DEVNULL,
            timeout=patience(modes[0]),
        )


def prepare(
    binary: Path, jobs: list[tuple[str, Problem, list[Series]]]
) -> dict[tuple[str, Problem], str]:
    """Takes subjects, each with a problem and its series. Says which exports failed."""
    largest_first = sorted(jobs, key=lambda job: -math.prod(job[1].workload.shape))
    with ThreadPoolExecutor(THREADS) as pool:
        exports = {
            (subject, problem): pool.submit(export, binary, subject, problem)
            for subject, problem, _ in largest_first
        }
        for subject, problem, series in largest_first:
            for device in dict.fromkeys(each.device for each in series if each.gpu):
                modes = [each for each in series if each.device == device]
                pool.submit(compile_kernels, binary, subject, problem, modes)
    failures = {}
    for job in (job for job, future in exports.items() if future.exception()):
        # It may only have lacked the memory that the others held.
        try:
            export(binary, *job)
        except (OSError, subprocess.CalledProcessError) as error:
            failures[job] = str(error)
    on_cpu = any(not each.gpu for _, _, series in jobs for each in series)
    if on_cpu and hasattr(os, "sync"):
        # Writing the files out later would take cores from a timed transform.
        os.sync()
    return failures
