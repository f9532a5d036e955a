"""Runs larmor with its defaults, and BART at the best of its settings."""

import os
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from patterns import Array
from scans import Case, Scan
from scores import Score, score

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
# The search for λ starts here, and goes by this factor for at most so many steps.
FIRST_LAMBDA, FACTOR, MAX_STEPS = 0.002, 2.5, 8
# It ends at a step that leaves more than this share of the error.
NEGLIGIBLE = 0.998


def run(folder: Path, *words: object) -> None:
    command = [str(word) for word in words]
    done = subprocess.run(
        command, check=False, cwd=folder, env=ONE_THREAD, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr}")


def larmor_inputs(scan: Scan, folder: Path) -> list[str]:
    np.save(folder / "samples.npy", scan.samples)
    if scan.points is None:
        return ["samples.npy"]
    np.save(folder / "points.npy", scan.points)
    n = len(scan.truth)
    return f"samples.npy -t points.npy --units cycles-per-fov --shape {n}x{n}".split()


def ours(larmor: Path, flags: list[str], scan: Scan, folder: Path) -> Array:
    run(
        folder,
        larmor,
        "recon",
        *larmor_inputs(scan, folder),
        "--coil-axis=0",
        *flags,
        "-o",
        "ours.npy",
    )
    return np.load(folder / "ours.npy")


def write_cfl(path: Path, values: Array) -> None:
    path.with_suffix(".hdr").write_text(
        f"# Dimensions\n{' '.join(map(str, values.shape))}\n"
    )
    values.astype("c8").T.tofile(path.with_suffix(".cfl"))


def bart(folder: Path, *lines: str) -> None:
    for line in lines:
        run(folder, "bart", *line.split())


def downhill(trial: Callable[[float], Score]) -> Score:
    """Walks to a minimum over λ, and then tries the vertex of the parabola about it."""
    tried: dict[float, Score] = {}

    def error(exponent: float) -> float:
        if exponent not in tried:
            tried[exponent] = trial(FIRST_LAMBDA * FACTOR**exponent)
        return tried[exponent].error

    best = 0.0
    step = 1 if error(1) < error(0) else -1
    while abs(best) < MAX_STEPS and error(best + step) < NEGLIGIBLE * error(best):
        best += step
    below, middle, above = (error(best + offset) for offset in (-1, 0, 1))
    vertex = best + np.clip(
        (below - above) / max(2 * (below - 2 * middle + above), 1e-12), -1, 1
    )
    return tried[min(best, vertex, key=error)]


def ecalib(folder: Path, kspace: str) -> list[str]:
    """Writes ESPIRiT's maps in one set and in two, and gives their names."""
    bart(folder, f"ecalib -m 1 {kspace} one-set", f"ecalib -m 2 {kspace} two-sets")
    return ["one-set", "two-sets"]


def prepare_bart(
    case: Case, scan: Scan, larmor: Path, folder: Path
) -> tuple[str, list[str]]:
    """Writes the samples and maps. Gives the arguments for the first, and the names of the second."""
    if scan.points is None:
        write_cfl(folder / "k", np.moveaxis(scan.samples, 0, -1)[:, :, None])
        return "k", ecalib(folder, "k")
    n = len(scan.truth)
    write_cfl(folder / "k", scan.samples.T[None])
    write_cfl(folder / "t", np.pad(scan.points, ((0, 0), (0, 0), (0, 1))).T)
    # Without density weights, BART is far from converged after its iterations.
    run(
        folder, larmor, "density", *larmor_inputs(scan, folder)[1:], "-o", "weights.npy"
    )
    roots = n * np.load(folder / "weights.npy").reshape(scan.samples.shape[1:]) ** 0.5
    write_cfl(folder / "w", roots.T[None])
    inputs = "-t t -p w k"
    if case.pattern == "uniform-spiral":
        # Its centre is too sparse for ESPIRiT.
        bart(folder, "nlinv -i 14 -t t k joint wide", "normalize 8 wide normal")
        bart(folder, f"resize -c 0 {n} 1 {n} normal nlinv")
        return inputs, ["nlinv"]
    bart(folder, "fmac k w kw", "fmac kw w weighted")
    bart(folder, f"nufft -a -d {n}:{n}:1 t weighted coils", "fft -u 3 coils grid")
    return inputs, ecalib(folder, "grid")


def best_of_bart(case: Case, scan: Scan, larmor: Path, folder: Path) -> Score:
    def scored(name: str, setting: str) -> Score:
        sets = np.fromfile(folder / f"{name}.cfl", "c8").reshape(-1, *scan.truth.shape)
        return score(np.linalg.norm(sets, axis=0).T, scan.truth, setting)

    @cache
    def pics(maps: str, penalty: str, strength: float) -> Score:
        flags = f"-e -i 100 -R {penalty}:3:0:{strength:.3g}"
        bart(folder, f"pics {flags} {inputs} {maps} image")
        setting = f"{maps}, {penalty} {strength:.2g}"
        found = [scored("image", setting)]
        if case.pattern.startswith("partial"):
            bart(folder, f"homodyne -I -C 1 {case.fraction} image whole")
            found.append(scored("whole", f"{setting}, homodyne"))
        return min(found, key=lambda one: one.error)

    inputs, all_maps = prepare_bart(case, scan, larmor, folder)
    best_maps = min(all_maps, key=lambda maps: pics(maps, "W", FIRST_LAMBDA).error)
    scores = [downhill(partial(pics, best_maps, penalty)) for penalty in "WT"]
    if case.pattern.startswith("partial") and case.acceleration == 1:
        bart(folder, f"homodyne -C 1 {case.fraction} k coils", "rss 8 coils whole")
        scores.append(scored("whole", "homodyne"))
    return min(scores, key=lambda one: one.error)
