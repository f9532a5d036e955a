"""Prints the peak memory of reading a 2 GB scan in each format, over the size of its samples.

    python3 benches/reading.py target/release/larmor

The job is `larmor convert` of the scan to a cfl. It needs numpy, scipy, h5py and ismrmrd, and 5 GB
in the temporary folder.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import ismrmrd
import numpy as np
import scipy.io
from numpy.typing import NDArray

COILS, SPOKES, READOUT = 32, 15_360, 512
SAMPLE_BYTES = 8 * COILS * SPOKES * READOUT

HEADER = """<ismrmrdHeader><encoding><encodedSpace>
<matrixSize><x>256</x><y>256</y><z>1</z></matrixSize>
</encodedSpace><trajectory>radial</trajectory></encoding></ismrmrdHeader>"""

Samples = NDArray[np.complex64]


def trajectory() -> NDArray[np.float32]:
    radii = np.linspace(-128, 128, READOUT, endpoint=False)
    k = np.outer(np.exp(1j * np.pi * np.arange(SPOKES) / SPOKES), radii)
    return np.stack([k.real, k.imag], -1).astype(np.float32)


def save_cfl(path: Path, samples: Samples) -> None:
    path.with_suffix(".hdr").write_text(f"# Dimensions\n1 {READOUT} {SPOKES} {COILS}\n")
    samples.tofile(path)


def save_hdf5(path: Path, samples: Samples) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=samples, chunks=(COILS, 16, READOUT))


def save_ismrmrd(path: Path, samples: Samples) -> None:
    with ismrmrd.Dataset(path) as file:
        file.write_xml_header(HEADER)
        for data, k in zip(samples.swapaxes(0, 1), trajectory()):
            file.append_acquisition(ismrmrd.Acquisition.from_array(data, k))


SAVERS: dict[str, Callable[[Path, Samples], None]] = {
    "scan.cfl": save_cfl,
    "scan.npy": np.save,
    "scan.npz": np.savez,
    "scan.mat": lambda path, samples: scipy.io.savemat(path, {"data": samples.T}),
    "scan.h5": save_hdf5,
    "ismrmrd.h5": save_ismrmrd,
}


def save(path: Path) -> None:
    np.save(path.with_name("k.npy"), trajectory())
    random = np.random.default_rng(0)
    parts = random.random((COILS, SPOKES, 2 * READOUT), np.float32)
    SAVERS[path.name](path, parts.view(np.complex64))


def measure(binary: str, path: Path) -> tuple[float, float]:
    """The seconds and the peak resident bytes of one process."""
    # A child's peak starts at its parent's, so the scan is made in another process.
    writer = multiprocessing.Process(target=save, args=[path])
    writer.start()
    writer.join()
    line = [binary, "convert", str(path), "-q", "-o", str(path.with_name("out.cfl"))]
    if path.stem != "ismrmrd":
        line += ["-t", str(path.with_name("k.npy")), "--units", "cycles-per-fov"]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(binary, line, os.environ), 0)
    if status:
        sys.exit(f"{line} failed")
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def main() -> None:
    print("| File | Seconds | Peak over the samples |\n| --- | --: | --: |")
    for name in SAVERS:
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = measure(sys.argv[1], Path(folder) / name)
        print(f"| `{name}` | {seconds:.0f} | {peak / SAMPLE_BYTES:.2f} |", flush=True)


if __name__ == "__main__":
    main()
