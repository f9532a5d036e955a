"""Runs larmor and its peers side by side and prints Markdown tables.

The peers are cuFINUFFT (with CuPy) on a GPU, and FINUFFT and ducc on the CPU.

    python3 benches/compare radial2d koosh3d --device cuda opencl --json gpu.json
    python3 benches/compare --load gpu.json cpu.json --svg speed.svg
"""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import chart
import ours
import report
from libraries import THREADS
from peers import Peers
from problem import Problem
from results import DIRECTIONS, Row, Run, Trial, Workload

DEVICES = {"cuda": "cuda:0", "opencl": "opencl:0", "cpu": "cpu"}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "compare", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: the main seven")
    add("--device", nargs="+", default=[], help=f"any of {', '.join(DEVICES)}")
    add("--all", action="store_true", help="add the small and odd-sized workloads")
    add("--reproducible", action="store_true", help="measure that mode as well")
    add("--larmor", type=Path, metavar="BINARY", help="a prebuilt benches/driver")
    add("--json", type=Path, metavar="FILE", help="save the results, with every trial")
    add("--load", type=Path, nargs="+", metavar="FILE", help="report saved results")
    add("--svg", type=Path, metavar="FILE", help="draw the speed-ups")
    options = parser.parse_args()
    # Workloads that follow --device arrive among its values.
    options.workloads += [word for word in options.device if word not in DEVICES]
    options.device = [name for name in DEVICES if name in options.device]
    if bool(options.device) == bool(options.load):
        parser.error(f"give either --device ({', '.join(DEVICES)}) or --load")
    return options


def choose(options: argparse.Namespace, described: dict[str, Any]) -> list[Workload]:
    known = {
        entry["name"]: Workload(**entry | {"shape": tuple(entry["shape"])})
        for entry in described["workloads"] + described["extras"]
    }
    main_seven = [entry["name"] for entry in described["workloads"]]
    names = list(known) if options.all else options.workloads or main_seven
    if unknown := [name for name in options.workloads if name not in known]:
        sys.exit(f"no workload {unknown[0]}; choose from {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names)]


def measure(options: argparse.Namespace) -> Run:
    driver = (options.larmor or ours.build()).resolve()
    described = json.loads(ours.call(driver, "describe"))
    workloads = choose(options, described)
    found = {device["name"]: device for device in described["devices"]}
    if absent := [name for name in options.device if DEVICES[name] not in found]:
        sys.exit(f"no {absent[0]} device; this machine has {', '.join(found)}")
    devices = {name: found[DEVICES[name]] for name in options.device}
    peers = {gpu: Peers(gpu) for gpu in {d["is_gpu"] for d in devices.values()}}
    build = " (debug build)" if described["debug"] else ""
    run = Run({"Host": f"{found['cpu']['model']}, {THREADS} threads"})
    run.setup |= {name: d["model"] for name, d in devices.items() if name != "cpu"}
    run.setup["System"] = f"{platform.system()}, Python {platform.python_version()}"
    run.setup["larmor"] = described["version"] + build
    for group in peers.values():
        run.setup |= group.versions
    modes = {"default": ""}
    if options.reproducible:
        modes["reproducible"] = ", reproducible"
    start = time.monotonic()

    def progress(workload: Workload, step: str) -> None:
        elapsed = time.monotonic() - start
        print(f"[{elapsed:5.1f} s] {workload.name}: {step}", file=sys.stderr)

    def compare(problem: Problem) -> None:
        workload = problem.workload
        progress(workload, "exact values")
        ours.call(driver, "export", workload.name, str(problem.directory))
        progress(workload, "peers")
        trials = {
            (gpu, direction): group.search(problem, direction)
            for gpu, group in peers.items()
            for direction in DIRECTIONS
        }
        for name, device in devices.items():
            gpu = device["is_gpu"]
            for mode, suffix in modes.items():
                label = name + suffix
                progress(workload, label)
                for way, mine in ours.measure(driver, problem, name, gpu, mode).items():
                    row = workload, problem.samples, way, label, mine, trials[gpu, way]
                    run.rows.append(Row(*row))

    for workload in workloads:
        with tempfile.TemporaryDirectory() as directory:
            try:
                compare(Problem(workload, Path(directory)))
            except (OSError, subprocess.CalledProcessError) as error:
                failed = Trial("larmor", failure=str(error))
                run.rows += [
                    Row(workload, 0, direction, name, failed, [])
                    for name in devices
                    for direction in DIRECTIONS
                ]
        progress(workload, "done")
        if options.json:
            run.save(options.json)
    for group in peers.values():
        group.close()
    return run


def main() -> None:
    options = parse()
    try:
        runs = list(map(Run.load, options.load)) if options.load else [measure(options)]
        print("\n\n".join(map(report.markdown, runs)))
        rows = [row for run in runs for row in run.rows]
        if options.svg:
            options.svg.write_text(chart.svg(rows))
    except (OSError, subprocess.CalledProcessError, json.JSONDecodeError) as error:
        sys.exit(f"compare: {error}")
    if not options.load and any(row.ours.failure for row in rows):
        sys.exit("compare: larmor failed on some workloads")


if __name__ == "__main__":
    main()
