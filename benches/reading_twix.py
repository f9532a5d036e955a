"""Prints how long a Siemens file of 2 GB takes to become one array, here and with twixtools.

    python3 benches/reading_twix.py

It needs the installed package, twixtools, 2 GB in the temporary folder and 6 GB of memory. The file is
in the page cache, and each figure is the least of three.
"""

import importlib
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import larmor
import numpy as np
import twixtools
from numpy.typing import NDArray

SLICES, COILS, LINES, READOUT = 60, 32, 256, 512

Samples = NDArray[np.complex64]


def write(path: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "cli/tests/peers"))
    twix = importlib.import_module("twix")
    parts = np.random.default_rng(0).random((COILS, READOUT, 2 * LINES), np.float32)
    k = parts.view(np.complex64) / (1 + abs(np.arange(LINES) - LINES // 2))
    readouts = [one for at in range(SLICES) for one in twix.lines(k, Sli=at)]
    twix.write(twix.protocol((READOUT // 2, LINES), oversampling=2), readouts, path)


def with_twixtools(path: Path) -> Samples:
    scan = twixtools.read_twix(
        str(path), verbose=False, parse_geometry=False, parse_pmu=False
    )[-1]
    samples = np.empty((SLICES, COILS, LINES, READOUT), np.complex64)
    for block in scan["mdb"]:
        samples[block.cSlc, :, block.cLin] = block.data
    return samples


def with_larmor(path: Path) -> Samples:
    samples: Samples = larmor.read_scan(path).samples
    return samples


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "meas.dat")
        write(path)
        if not np.array_equal(with_larmor(path), with_twixtools(path)):
            sys.exit("the samples differ")
        for read in [with_larmor, with_twixtools]:
            print(
                f"{read.__name__}: {min(seconds(read, path) for _ in range(3)):.2f} s"
            )


if __name__ == "__main__":
    main()
