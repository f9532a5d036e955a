"""Times the first steps of a fresh process, with a warm and with a cold kernel cache."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from driver import call, patience
from results import Series, Startup

WORKLOAD = "radial2d"
WARM_PROCESSES = 3
# NVIDIA's driver and PoCL keep compiled kernels too.
NO_DRIVER_CACHE = {"CUDA_CACHE_DISABLE": "1", "POCL_KERNEL_CACHE": "0"}


def start(
    binary: Path, series: Series, cache: str, processes: int, variables: dict[str, str]
) -> Startup:
    arguments = "startup", WORKLOAD, series.device
    options = {"env": os.environ | variables, "timeout": patience(series)}
    try:
        runs = [
            json.loads(call(binary, *arguments, **options)) for _ in range(processes)
        ]
    except subprocess.CalledProcessError as error:
        failure = f"the driver stopped with status {error.returncode}"
        return Startup(series.label, cache, failure=failure)
    except subprocess.TimeoutExpired:
        return Startup(series.label, cache, failure="the driver hung")
    times = {step: median(run[step] for run in runs) for step in runs[0]}
    return Startup(series.label, cache, **times)


def measure(binary: Path, series: Series) -> list[Startup]:
    """The workload must have run on this device before, to warm the cache."""
    if not series.compiles:
        return [start(binary, series, "none", WARM_PROCESSES, {})]
    warm = start(binary, series, "warm", WARM_PROCESSES, {})
    with tempfile.TemporaryDirectory() as empty:
        variables = NO_DRIVER_CACHE | {"LARMOR_CACHE_DIR": empty}
        return [warm, start(binary, series, "cold", 1, variables)]
