"""Builds and starts larmor's side, `benches/driver`."""

import json
import subprocess
import threading
from pathlib import Path
from typing import Any

from results import Series, Workload

# A driver that is silent for this many seconds has hung, and is stopped.
GPU_PATIENCE, CPU_PATIENCE = 60, 1200


class DriverError(Exception):
    """The driver stopped. It has printed its reason."""


def build() -> Path:
    command = ["cargo", "bench", "--bench=driver", "--no-run"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    messages = map(json.loads, output.splitlines())
    return next(Path(m["executable"]) for m in messages if m.get("executable"))


def patience(series: Series) -> int:
    return GPU_PATIENCE if series.gpu else CPU_PATIENCE


def call(binary: Path, *arguments: str, **options: Any) -> str:
    command = [str(binary), "compare", *arguments]
    return subprocess.check_output(command, text=True, **options)


class Driver:
    """A process that holds one workload on one device, and is idle between requests."""

    def __init__(
        self, binary: Path, subject: str, workload: Workload, series: Series
    ) -> None:
        command = [str(binary), "compare", subject, workload.name, series.device]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0)
        self.series = series

    def ask(self, request: str) -> Any:
        assert self.process.stdin and self.process.stdout
        watchdog = threading.Timer(patience(self.series), self.process.kill)
        watchdog.start()
        try:
            self.process.stdin.write(f"{request}\n".encode())
            answer = self.process.stdout.readline()
        except BrokenPipeError:
            answer = b""
        finally:
            watchdog.cancel()
        if not answer:
            raise DriverError(f"the driver stopped with status {self.process.wait()}")
        return json.loads(answer)

    def close(self) -> None:
        """Waits until the process has given its memory back."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.close()
        self.process.stdout.close()
        try:
            self.process.wait(patience(self.series))
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
