"""What a run measures, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

DIRECTIONS = ("forward", "adjoint")
# A peer's setting counts if its measured error is within this multiple of the tolerance.
SLACK = 3
# What each extra workload is a variation of.
NEIGHBOURS = {
    "odd2d-13": "round2d-16",
    "odd2d-20": "radial2d",
    "oddspiral-13": "spiral2d",
    "odd3d-13": "round3d-16",
    "radial2d-x10": "radial2d",
}


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    batch: int
    double: bool
    tolerance: float
    # Whether its SENSE normal operator is timed too.
    sense: bool
    extra: bool


@dataclass(frozen=True)
class Series:
    """larmor on one device in one mode."""

    device: str
    gpu: bool
    mode: str
    # The label of the series that it is compared with, or its own if with the peers.
    baseline: str

    @property
    def label(self) -> str:
        return self.device if self.mode == "default" else f"{self.device}, {self.mode}"

    @property
    def compiles(self) -> bool:
        return self.device != "cpu"


@dataclass
class Trial:
    """One library with one setting. A `failure` says why figures are missing."""

    library: str
    settings: str = ""
    seconds: float | None = None
    error: float | None = None
    plan_seconds: float | None = None
    peak_bytes: int | None = None
    failure: str = ""
    set_points_seconds: float | None = None
    error_after_set_points: float | None = None
    set_points_failure: str = ""
    # The time over that of the workload's neighbour, with the two run in turn.
    over_neighbour: float | None = None

    @property
    def seconds_with_points(self) -> float | None:
        if self.seconds is None or self.set_points_seconds is None:
            return None
        return self.seconds + self.set_points_seconds

    @property
    def seconds_once(self) -> float | None:
        if self.seconds is None or self.plan_seconds is None:
            return None
        return self.seconds + self.plan_seconds


@dataclass
class Row:
    workload: Workload
    samples: int
    direction: str
    device: str
    ours: Trial
    peers: list[Trial]
    baseline: str

    @property
    def peer(self) -> Trial | None:
        return fastest(self.peers, self.workload)

    @property
    def peer_with_points(self) -> Trial | None:
        return fastest_with_points(self.peers, self.workload)

    @property
    def ratio(self) -> float | None:
        return quotient(self.peer.seconds, self.ours.seconds) if self.peer else None

    @staticmethod
    def load(saved: dict[str, Any]) -> "Row":
        parts: dict[str, Any] = {
            "workload": Workload(**saved["workload"]),
            "ours": Trial(**saved["ours"]),
            "peers": [Trial(**trial) for trial in saved["peers"]],
        }
        return Row(**saved | parts)


@dataclass
class Startup:
    """Seconds for each step of a fresh process."""

    device: str
    cache: str
    open: float | None = None
    plan: float | None = None
    first_run: float | None = None
    failure: str = ""


@dataclass
class Run:
    setup: dict[str, str]
    # Of the gridding that the normal operator is checked against.
    reference_tolerance: float
    rows: list[Row] = field(default_factory=list)
    normal: list[Row] = field(default_factory=list)
    startups: list[Startup] = field(default_factory=list)
    # Steps that left no row.
    failures: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        """Whether larmor got through every measurement."""
        mine = [row.ours for row in self.rows + self.normal]
        return not (
            self.failures
            or any(trial.failure or trial.set_points_failure for trial in mine)
            or any(startup.failure for startup in self.startups)
        )

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        saved = json.loads(path.read_text())
        parts: dict[str, Any] = {
            "rows": list(map(Row.load, saved["rows"])),
            "normal": list(map(Row.load, saved["normal"])),
            "startups": [Startup(**startup) for startup in saved["startups"]],
        }
        return Run(**saved | parts)


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


def accurate(trials: list[Trial], workload: Workload) -> list[Trial]:
    limit = SLACK * workload.tolerance
    return [t for t in trials if t.error is not None and t.error <= limit]


def fastest(trials: list[Trial], workload: Workload) -> Trial | None:
    """The fastest of the trials that are accurate enough."""
    timed = [trial for trial in accurate(trials, workload) if trial.seconds]
    return min(timed, key=lambda trial: trial.seconds or 0, default=None)


def least_once(trials: list[Trial], workload: Workload) -> float | None:
    """The time of a plan and one transform, with the best setting for that sum."""
    times = (trial.seconds_once for trial in accurate(trials, workload))
    return min((time for time in times if time is not None), default=None)


def fastest_with_points(trials: list[Trial], workload: Workload) -> Trial | None:
    """The same for set-points and one transform together."""
    timed = [trial for trial in accurate(trials, workload) if trial.seconds_with_points]
    return min(timed, key=lambda trial: trial.seconds_with_points or 0, default=None)
