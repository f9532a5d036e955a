"""How time and memory are measured, for every library alike."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

MIN_REPEATS, MAX_REPEATS = 3, 51
SET_POINTS_REPEATS, PLANS = 9, 3
GPU_SECONDS, CPU_SECONDS = 0.05, 1.0
# A setting whose first timed run is this many times slower than the best is not repeated.
HOPELESS = 2


def median_seconds(
    transform: Callable[[], float],
    fill: Callable[[], float],
    gpu: bool,
    best: float = math.inf,
    repeats: int = MAX_REPEATS,
) -> float:
    """The median time of `transform` less that of `fill`, with which it starts.

    Both return the seconds that they took. On the CPU the fill is empty.
    """
    budget = GPU_SECONDS if gpu else CPU_SECONDS
    fills, totals = [fill()], [transform()]
    if totals[0] - fills[0] <= HOPELESS * best:
        while len(totals) < MIN_REPEATS or (
            len(totals) < repeats and sum(totals) < budget
        ):
            fills.append(fill())
            totals.append(transform())
    # Work of a few microseconds can vanish in the scatter of the fills.
    return max(median(totals) - median(fills), 0.0)


@dataclass
class Peak:
    """Growth in bytes, or None where this machine cannot tell."""

    bytes: int | None = None


@contextmanager
def host_peak(pid: int) -> Iterator[Peak]:
    """How far a process's resident memory rises. It needs Linux."""

    def resident() -> int:
        status = Path(f"/proc/{pid}/status").read_text()
        return 1024 * int(status.split("VmRSS:")[1].split()[0])

    try:
        resident()
    except (OSError, IndexError):
        yield Peak()
        return
    with polled(resident) as peak:
        yield peak


@contextmanager
def gpu_peak() -> Iterator[Peak]:
    """How far the memory in use on the first GPU rises. It needs CuPy."""
    used = None
    with suppress(ImportError, RuntimeError):
        from cupy.cuda.runtime import memGetInfo

        memGetInfo()
        used = memGetInfo
    if used is None:
        yield Peak()
        return
    with polled(lambda: -used()[0]) as peak:
        yield peak


@contextmanager
def polled(used: Callable[[], int]) -> Iterator[Peak]:
    readings, done, peak = [used()], threading.Event(), Peak()

    def poll() -> None:
        # If the watched process dies, whoever waits for it reports that.
        with suppress(OSError, IndexError, RuntimeError):
            while not done.wait(0.0005):
                readings.append(used())

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()
    peak.bytes = max(*readings, used()) - readings[0]
