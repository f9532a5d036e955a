"""Jobs that are whole processes, from a file to a file."""

import os
import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import larmor
import numpy as np
from calls import iterations, milliseconds
from jobs import Job, error, simulate
from numpy.typing import NDArray


@dataclass(frozen=True)
class Run:
    seconds: float
    notes: str


def run(
    command: list[str], folder: Path, variables: dict[str, str] | None = None
) -> Run:
    start = time.perf_counter()
    environment = os.environ | (variables or {})
    done = subprocess.run(
        command,
        check=False,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return Run(time.perf_counter() - start, done.stderr)


def peak_megabytes(command: list[str], folder: Path) -> float:
    """Of the host's memory. It polls, since a child's `ru_maxrss` starts at that of its parent."""
    peak = 0
    with subprocess.Popen([*command, "--quiet"], cwd=folder) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            sizes = [int(line.split()[1]) for line in lines if line.startswith("VmRSS")]
            peak = max([peak, *sizes])
            time.sleep(0.005)
    return peak * 1.024e-3


class Stack:
    """Slices in files. Each has the coils in another order, and is shifted further."""

    def __init__(self, job: Job, slices: int, folder: Path) -> None:
        self.job, self.slices, self.folder = job, slices, folder
        self.first, self.truth = simulate(job, np)
        np.save(folder / "k.npy", job.points)
        shape = (slices, *self.first.shape)
        samples = np.lib.format.open_memmap(folder / "y.npy", "w+", np.complex64, shape)
        for at in range(slices):
            samples[at] = self.samples(at)
        samples.flush()

    def samples(self, at: int) -> NDArray[np.complex64]:
        shift = np.exp(0.2j * (at % 40) * self.job.points[:, 0]).astype("c8")
        return np.roll(self.first, at, 0) * shift

    def command(self, binary: Path, device: str, *flags: str) -> list[str]:
        shape = "x".join(map(str, self.job.shape))
        scan = f"y.npy -t k.npy --units radians --shape {shape} --coil-axis 1"
        return [
            str(binary),
            "recon",
            *scan.split(),
            "--device",
            device,
            "-o",
            "x.npy",
            *flags,
        ]

    def median_run(self, command: list[str], repeats: int) -> Run:
        """After one that fills the caches."""
        runs = [run(command, self.folder) for _ in range(repeats + 1)][1:]
        return Run(median(one.seconds for one in runs), runs[0].notes)

    def row(self, binary: Path, device: str, repeats: int, normal: float) -> str:
        """`normal` is in milliseconds. The iterations and the error are those of the first slice."""
        found = self.median_run(self.command(binary, device), repeats)
        count = iterations(found.notes)
        ratio = 1e3 * found.seconds / (self.slices * count * normal)
        image = np.load(self.folder / "x.npy", mmap_mode="r")[0]
        name = f"{self.job.name} of {self.slices}"
        return f"| {name} | {device} | {found.seconds:.2f} s | {count} | {ratio:.1f} | {error(image, self.truth):.4f} |"


def empty_caches(folder: Path) -> dict[str, str]:
    """Ours and the driver's."""
    return {"LARMOR_CACHE_DIR": f"{folder}/ours", "CUDA_CACHE_PATH": f"{folder}/driver"}


def cold_calls(jobs: list[Job], device: str, repeats: int) -> NDArray[np.floating]:
    """The seconds of each job's first call, in a process that starts with empty caches."""
    scans, runs = [(job, simulate(job, np)[0]) for job in jobs], []
    program = [sys.executable, str(Path(__file__).resolve().with_name("cold.py"))]
    for _ in range(repeats):
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "scans").write_bytes(pickle.dumps(scans))
            done = run([*program, "scans", device], folder, empty_caches(folder))
            runs.append([float(line) for line in done.notes.split()])
    return np.median(runs, axis=0)


def cold_processes(jobs: list[Job], binary: Path, device: str) -> list[float]:
    """The same for the command, with one slice of each job in turn."""
    seconds = []
    with TemporaryDirectory() as name:
        folder = Path(name)
        for job in jobs:
            command = Stack(job, 1, folder).command(binary, device)
            seconds.append(run(command, folder, empty_caches(folder)).seconds)
    return seconds


def against_bart(stack: Stack, binary: Path, repeats: int) -> str:
    """A Cartesian stack on the CPU, beside `ecalib` and `pics` for each slice."""
    job, folder, bart = stack.job, stack.folder, 0.0
    rows, columns = (
        np.rint(job.points / (2 * np.pi) * job.shape).astype(int)
        + np.array(job.shape) // 2
    ).T
    (folder / "k.hdr").write_text(
        f"# Dimensions\n{job.shape[1]} {job.shape[0]} 1 {job.coils}\n"
    )
    for at in reversed(range(stack.slices)):
        grid = np.zeros((job.coils, *job.shape), "c8")
        grid[:, rows, columns] = stack.samples(at)
        grid.tofile(folder / "k.cfl")
        for step in ("ecalib -m 1 k maps", "pics -S -i 100 -R W:3:0:0.005 k maps x"):
            bart += run(["bart", *step.split()], folder).seconds
    theirs = error(np.fromfile(folder / "x.cfl", "c8").reshape(job.shape), stack.truth)
    ours = stack.median_run(stack.command(binary, "cpu"), repeats).seconds
    return f"BART takes {bart:.1f} s for those, which is {bart / ours:.1f} times {ours:.2f} s, with an error of {theirs:.4f}."


def against_adjoint(stack: Stack, binary: Path, repeats: int) -> str:
    """Gridding on the CPU, beside the bare adjoint of as many slices."""
    job = stack.job
    plan = larmor.Nufft(
        job.points, job.shape, units="radians", batch=job.coils, device="cpu"
    )
    images = np.empty(plan.input_shape, "c8")
    bare = (
        1e-3
        * stack.slices
        * milliseconds(lambda: plan.adjoint(stack.first, images), np, 20)
    )
    ours = stack.median_run(
        stack.command(binary, "cpu", "--method", "gridding"), repeats
    ).seconds
    return f"Gridding {stack.slices} slices takes {ours:.2f} s, which is {ours / bare:.1f} times their bare adjoint."
