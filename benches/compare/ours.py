"""Builds and drives larmor's side, `benches/driver`."""

import json
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from method import gpu_peak, host_peak, median_seconds
from problem import Problem
from results import DIRECTIONS, Trial


class DriverError(Exception):
    """The driver stopped. It has printed its reason."""


def build() -> Path:
    command = ["cargo", "bench", "--bench=driver", "--no-run"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    messages = map(json.loads, output.splitlines())
    return next(Path(m["executable"]) for m in messages if m.get("executable"))


def call(driver: Path, *arguments: str) -> str:
    return subprocess.check_output([driver, "compare", *arguments], text=True)


def measure(
    driver: Path, problem: Problem, device: str, gpu: bool, mode: str
) -> dict[str, Trial]:
    """Both directions, which share one plan."""
    trials = {direction: Trial("larmor") for direction in DIRECTIONS}
    command = [str(driver), "compare", "serve", problem.workload.name, device, mode]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as process:

        def ask(request: str) -> Any:
            assert process.stdin and process.stdout
            process.stdin.write(f"{request}\n".encode())
            if answer := process.stdout.readline():
                return json.loads(answer)
            raise DriverError

        try:
            ask("fill")
            # The first plan also warms the kernel cache.
            with gpu_peak() if gpu else host_peak(process.pid) as peak:
                for request in ("plan", *DIRECTIONS):
                    ask(request)
            for direction, trial in trials.items():
                trial.settings, trial.peak_bytes = ask("settings"), peak.bytes
                parts = np.array(ask(f"check {direction}"), np.float64)
                trial.error = problem.error(direction, parts[:, 0] + 1j * parts[:, 1])
                transform, fill = partial(ask, direction), partial(ask, "fill")
                trial.seconds = median_seconds(transform, fill, gpu)
            plan_seconds = ask("plan")
            for trial in trials.values():
                trial.plan_seconds = plan_seconds
        except (DriverError, BrokenPipeError):
            for trial in trials.values():
                trial.failure = f"the driver stopped with status {process.wait()}"
    return trials
