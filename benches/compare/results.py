"""What a run measures, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

DIRECTIONS = ("forward", "adjoint")
# A peer's setting counts if its measured error is within this multiple of the tolerance.
SLACK = 3


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    batch: int
    double: bool
    tolerance: float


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


@dataclass
class Row:
    workload: Workload
    samples: int
    direction: str
    device: str
    ours: Trial
    peers: list[Trial]

    @property
    def peer(self) -> Trial | None:
        return fastest(self.peers, self.workload)

    @property
    def ratio(self) -> float | None:
        if self.peer and self.peer.seconds and self.ours.seconds:
            return self.peer.seconds / self.ours.seconds
        return None


@dataclass
class Run:
    setup: dict[str, str]
    rows: list[Row] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        saved = json.loads(path.read_text())
        run = Run(saved["setup"])
        for row in saved["rows"]:
            row["workload"] = Workload(**row["workload"])
            row["ours"] = Trial(**row["ours"])
            row["peers"] = [Trial(**trial) for trial in row["peers"]]
            run.rows.append(Row(**row))
        return run


def fastest(trials: list[Trial], workload: Workload) -> Trial | None:
    """The fastest of the trials that are accurate enough."""
    limit = SLACK * workload.tolerance
    accurate = [t for t in trials if t.error is not None and t.error <= limit]
    timed = [trial for trial in accurate if trial.seconds]
    return min(timed, key=lambda trial: trial.seconds or 0, default=None)
