"""Whole jobs with all defaults, from samples to images. docs/performance.md has the method.

    python3 benches/whole_jobs/measure.py target/release/larmor --devices cuda,opencl
    python3 benches/whole_jobs/measure.py target/release/larmor --devices cpu

It needs the Python package, and CuPy for a GPU or BART for the CPU.
"""

import argparse
import importlib
from pathlib import Path
from tempfile import TemporaryDirectory

import calls
import jobs
import processes
from processes import Stack

PARTS = ("calls", "stacks", "tenfold", "cold", "peers")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "larmor", type=lambda name: Path(name).resolve(), metavar="BINARY"
    )
    parser.add_argument(
        "--devices", default="cuda", help="cuda, opencl or both; or cpu"
    )
    parser.add_argument("--parts", default=",".join(PARTS), help="some of %(default)s")
    parser.add_argument("--repeats", type=int, default=5)
    return parser.parse_args()


def main() -> None:
    options = parse()
    binary, repeats = options.larmor, options.repeats
    devices, parts = options.devices.split(","), options.parts.split(",")
    is_cpu = devices == ["cpu"]
    xp = importlib.import_module("numpy" if is_cpu else "cupy")
    slices = 6 if is_cpu else 40
    remarks = []

    print(
        "| Job | Device | Time | Iterations | Over iterations × normal operator | Error |"
    )
    print("|---|---|--:|--:|--:|--:|")
    if "calls" in parts:
        # The volume would take the CPU minutes.
        for job in jobs.calls()[: 3 if is_cpu else None]:
            for device in devices:
                print(calls.row(job, xp, device, repeats), flush=True)
        latency = calls.prepared_milliseconds(jobs.the_slice(), xp, devices[0], repeats)
        remarks.append(
            f"The slice takes {latency:.1f} ms through a prepared reconstruction."
        )

    radial, cartesian = jobs.stacks()
    with TemporaryDirectory() as name:
        folder = Path(name)
        for job in (radial, cartesian) if "stacks" in parts else ():
            stack, normal = (
                Stack(job, slices, folder),
                calls.normal_milliseconds(job, xp),
            )
            for device in devices:
                print(stack.row(binary, device, repeats, normal), flush=True)
        for count in (slices, 10 * slices) if "tenfold" in parts else ():
            command = Stack(cartesian, count, folder).command(binary, devices[0])
            peak = processes.peak_megabytes(command, folder)
            seconds = processes.run(command, folder).seconds
            remarks.append(
                f"{count} Cartesian slices take {seconds:.2f} s and {peak:.0f} MB of the host's memory."
            )
        if is_cpu and "peers" in parts:
            remarks.append(
                processes.against_bart(
                    Stack(cartesian, slices, folder), binary, repeats
                )
            )
            remarks.append(
                processes.against_adjoint(Stack(radial, 200, folder), binary, 1)
            )

    if not is_cpu and "cold" in parts:
        cold = [jobs.the_slice(), *jobs.other_shapes()]
        for kind, times in (
            ("calls", processes.cold_calls(cold, devices[0], repeats)),
            ("processes", processes.cold_processes(cold, binary, devices[0])),
        ):
            each = (f"{job.name} {time:.2f} s" for job, time in zip(cold, times))
            remarks.append(f"From empty caches, as {kind}: {'; '.join(each)}.")
    print("", *remarks, sep="\n")


main()
