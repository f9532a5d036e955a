"""A workload's arrays, as the driver exports them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from results import Workload


@dataclass(frozen=True)
class Problem:
    workload: Workload
    directory: Path

    @property
    def real(self) -> type:
        return np.float64 if self.workload.double else np.float32

    @property
    def complex(self) -> type:
        return np.complex128 if self.workload.double else np.complex64

    @property
    def samples(self) -> int:
        size = (self.directory / "points").stat().st_size
        return size // (8 * len(self.workload.shape))

    def shapes(self, direction: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of one batch member's input and output."""
        image, samples = self.workload.shape, (self.samples,)
        source = samples if direction == "adjoint" else image
        return source, samples if direction == "forward" else image

    def points(self) -> np.ndarray:
        points = np.fromfile(self.directory / "points", np.float64)
        return points.astype(self.real).reshape(self.samples, -1)

    def input(self, direction: str) -> np.ndarray:
        """One batch member."""
        values = np.fromfile(self.directory / f"{direction}.input", np.complex128)
        return values.astype(self.complex).reshape(self.shapes(direction)[0])

    def maps(self) -> np.ndarray:
        maps = np.fromfile(self.directory / "normal.maps", np.complex64)
        return maps.astype(self.complex, copy=False).reshape(-1, *self.workload.shape)

    def spots(self, direction: str) -> np.ndarray:
        """Flat indices of the outputs that are checked."""
        return np.fromfile(self.directory / f"{direction}.spots", np.intp)

    def error(self, direction: str, values: np.ndarray) -> float:
        """The relative l2 error of the outputs at the spots."""
        exact = np.fromfile(self.directory / f"{direction}.exact", np.complex128)
        return float(np.linalg.norm(values - exact) / np.linalg.norm(exact))
