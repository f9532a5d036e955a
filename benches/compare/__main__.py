"""Runs larmor and its peers side by side and prints Markdown tables.

The peers are cuFINUFFT (with CuPy) on a GPU, and FINUFFT and ducc on the CPU.
radial2d and koosh3d bring the normal operator with them, and radial2d the start-up times.

    python3 benches/compare radial2d koosh3d --device cuda opencl --json gpu.json
    python3 benches/compare --load gpu.json cpu.json --svg speed.svg
"""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import chart
import driver
import report
from libraries import THREADS
from problem import Problem
from results import Row, Run, Series, Workload
from session import Session

DEVICES = {"cuda": "cuda:0", "opencl": "opencl:0", "cpu": "cpu"}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "compare", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: the main twelve")
    add("--device", nargs="+", default=[], help=f"any of {', '.join(DEVICES)}")
    add("--all", action="store_true", help="add those that show scaling")
    add("--reproducible", action="store_true", help="measure that mode as well")
    add("--larmor", type=Path, metavar="BINARY", help="a prebuilt benches/driver")
    add("--json", type=Path, metavar="FILE", help="save the results, with every trial")
    add("--load", type=Path, nargs="+", metavar="FILE", help="report saved results")
    add("--svg", type=Path, metavar="FILE", help="draw the main speed-ups")
    add("--svg-all", action="store_true", help="draw every workload, device and mode")
    options = parser.parse_args()
    # Workloads that follow --device arrive among its values.
    options.workloads += [word for word in options.device if word not in DEVICES]
    options.device = [name for name in DEVICES if name in options.device]
    if bool(options.device) == bool(options.load):
        parser.error(f"give either --device ({', '.join(DEVICES)}) or --load")
    return options


def choose(options: argparse.Namespace, described: dict[str, Any]) -> list[Workload]:
    known = {
        entry["name"]: Workload(**entry | {"shape": tuple(entry["shape"])}, extra=extra)
        for key, extra in (("workloads", False), ("extras", True))
        for entry in described[key]
    }
    main_names = [name for name, workload in known.items() if not workload.extra]
    names = list(known) if options.all else options.workloads or main_names
    if unknown := [name for name in options.workloads if name not in known]:
        sys.exit(f"no workload {unknown[0]}; choose from {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names)]


def list_series(devices: dict[str, Any], reproducible: bool) -> list[Series]:
    modes = ["default", "reproducible"] if reproducible else ["default"]
    series = []
    for name, device in devices.items():
        gpu = device["is_gpu"]
        baseline = "cuda" if gpu and "cuda" in devices else name
        series += [Series(name, gpu, mode, baseline) for mode in modes]
    return series


def measure(options: argparse.Namespace) -> Run:
    binary = (options.larmor or driver.build()).resolve()
    described = json.loads(driver.call(binary, "describe"))
    workloads = choose(options, described)
    found = {device["name"]: device for device in described["devices"]}
    if absent := [name for name in options.device if DEVICES[name] not in found]:
        sys.exit(f"no {absent[0]} device; this machine has {', '.join(found)}")
    devices = {name: found[DEVICES[name]] for name in options.device}
    build = " (debug build)" if described["debug"] else ""
    setup = {"Host": f"{found['cpu']['model']}, {THREADS} threads"}
    setup |= {name: d["model"] for name, d in devices.items() if name != "cpu"}
    setup["System"] = f"{platform.system()}, Python {platform.python_version()}"
    setup["larmor"] = described["version"] + build
    run = Run(setup, described["reference_tolerance"])
    series = list_series(devices, options.reproducible)
    with tempfile.TemporaryDirectory() as directory:
        problems = [Problem(each, Path(directory, each.name)) for each in workloads]
        Session(binary, series, run, options.json).measure(problems)
    return run


def headline(rows: list[Row]) -> list[Row]:
    """The main workloads in the default mode, or everything if there are none."""
    main_rows = [r for r in rows if r.device in DEVICES and not r.workload.extra]
    return main_rows or rows


def main() -> None:
    options = parse()
    try:
        runs = list(map(Run.load, options.load)) if options.load else [measure(options)]
        print("\n\n".join(map(report.markdown, runs)))
        rows = [row for run in runs for row in run.rows]
        if options.svg:
            options.svg.write_text(
                chart.svg(rows if options.svg_all else headline(rows))
            )
    except (OSError, subprocess.CalledProcessError, json.JSONDecodeError) as error:
        sys.exit(f"compare: {error}")
    if not options.load and not runs[0].complete:
        sys.exit("compare: some measurements failed")


if __name__ == "__main__":
    main()
