"""Runs the type 3 transform beside cuFINUFFT's on a GPU, or FINUFFT's on the CPU."""

import argparse
import json
import math
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import driver
import ours
import trial
from libraries import THREADS, Library, Plan, Settings
from markdown import Line, errors, figure, figures, table
from peers import Peers
from prepare import export
from problem import Problem
from results import Series, Trial, Workload, fastest, least_once, quotient

# The sides take turns, since a shared machine's speed drifts.
TURNS = 3
# The peer is asked for these multiples of the tolerance, so that its measured error decides.
REQUESTS = (3.0, 1.0, 0.3)
# It plans for seconds, so only the leading setting gets it.
FFTW_MEASURE = 0


class Clouds(Problem):
    """Each row of the points is a position and a frequency."""

    @property
    def samples(self) -> int:
        return super().samples // 2

    def shapes(self, direction: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (self.samples,), (self.samples,)


def plan(problem: Problem, direction: str, axes: Any, settings: Settings) -> Plan:
    w, options = problem.workload, dict(settings)
    module = import_module("finufft" if "nthreads" in options else "cufinufft")
    eps, ndim = options.pop("request") * w.tolerance, len(w.shape)
    peer = module.Plan(3, ndim, 1, eps, -1, problem.complex.__name__, **options)
    points = dict(zip("xyz", axes[:ndim])) | dict(zip("stu", axes[ndim:]))
    peer.setpts(**points)
    return Plan(peer.execute, lambda: peer.setpts(**points))


def gpu_settings(problem: Problem, direction: str) -> list[Settings]:
    return [
        {"request": request, "gpu_method": method, "upsampfac": factor}
        for request, method, factor in product(REQUESTS, (0, 3, 2, 1), (1.25, 2.0))
    ]


def cpu_settings(problem: Problem, direction: str) -> list[Settings]:
    return [
        {"request": request, "nthreads": THREADS or 0, "upsampfac": factor}
        for request, factor in product(REQUESTS, (1.25, 1.5, 2.0))
    ]


GPU_PEER = Library("cuFINUFFT", "cufinufft", True, True, gpu_settings, plan)
CPU_PEER = Library("FINUFFT", "finufft", False, True, cpu_settings, plan)


def race(binary: Path, problem: Problem, series: Series) -> tuple[Trial, Trial, float]:
    """The fastest turn of each side, the peer with its best setting, and the peer's least time when used once."""
    library, workload = GPU_PEER if series.gpu else CPU_PEER, problem.workload
    with (
        closing(Peers(series.gpu, [library])) as peers,
        closing(driver.Driver(binary, "type3", workload, series)) as larmor,
    ):
        searched = peers.search(problem, "forward")
        print(workload.name, *searched, sep="\n", file=sys.stderr)
        if not (leader := fastest(searched, workload)):
            sys.exit(f"{library.name} is missing, or no setting is accurate enough")
        settings = library.settings(problem, "forward")[searched.index(leader)]
        if not series.gpu:
            settings["fftw"] = FFTW_MEASURE
        arguments = library, problem, "forward", settings, math.inf
        mine: list[Trial] = []
        theirs = [leader]
        for _ in range(TURNS):
            mine += ours.measure(larmor, problem, "default", ("forward",)).values()
            theirs.append(peers.call(trial.measure, *arguments))
            print(mine[-1], theirs[-1], sep="\n", file=sys.stderr)
    own, peer = fastest(mine, workload), fastest(theirs, workload)
    if not (own and peer and (own.error or 0) <= workload.tolerance):
        sys.exit(f"larmor failed or missed the tolerance: {mine[0]}")
    # Later turns reuse the first one's memory, and FFTW's measurements.
    return (
        replace(own, peak_bytes=mine[0].peak_bytes),
        replace(peer, peak_bytes=leader.peak_bytes, plan_seconds=leader.plan_seconds),
        least_once(searched, workload) or math.nan,
    )


def line(workload: Workload, own: Trial, peer: Trial, peer_once: float) -> Line:
    return [
        ("Extent", " × ".join(map(str, workload.shape))),
        ("Type", "f64" if workload.double else "f32"),
        ("Peer", peer.library),
        ("Tolerance", errors([workload.tolerance])),
        ("Time, ms", figures([own.seconds, peer.seconds], 1e3)),
        ("Speed-up", figure(quotient(peer.seconds, own.seconds))),
        ("Error", errors([own.error, peer.error])),
        ("Plan, ms", figures([own.plan_seconds, peer.plan_seconds], 1e3)),
        ("Speed-up used once", figure(quotient(peer_once, own.seconds_once))),
        ("Memory, MB", figures([own.peak_bytes, peer.peak_bytes], 1e-6)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("device", choices=["cpu", "cuda", "opencl"])
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: all four")
    add("--larmor", type=Path, metavar="BINARY", help="a prebuilt benches/driver")
    options = parser.parse_args()
    binary = (options.larmor or driver.build()).resolve()
    series = Series(options.device, options.device != "cpu", "default", options.device)
    known = {
        entry["name"]: Workload(**entry | {"shape": tuple(entry["shape"])}, extra=False)
        for entry in json.loads(driver.call(binary, "describe"))["type3"]
    }
    if unknown := set(options.workloads) - set(known):
        parser.error(f"no workload {unknown.pop()}; choose from {', '.join(known)}")
    lines = []
    with tempfile.TemporaryDirectory() as directory:
        for name in options.workloads or known:
            problem = Clouds(known[name], Path(directory, name))
            export(binary, "type3", problem)
            lines.append(line(problem.workload, *race(binary, problem, series)))
    print(table(lines, labels=3))


if __name__ == "__main__":
    main()
