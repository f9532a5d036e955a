"""The jobs' sampling patterns and simulated scans."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import larmor
import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.floating]
"""[samples, axes], in radians per pixel."""

NOISE = 1e-4
"""Of the largest sample."""


def readout(samples: int) -> NDArray[np.floating]:
    return (np.arange(samples) - samples // 2) * (2 * np.pi / samples)


def spokes_along(directions: list[NDArray[np.floating]], samples: int) -> Points:
    lines = np.stack(directions, -1)[:, None] * readout(samples)[:, None]
    return lines.reshape(-1, len(directions))


def radial(spokes: int, samples: int) -> Points:
    """At the golden angle."""
    angle = np.arange(spokes) * np.pi * (np.sqrt(5) - 1) / 2
    return spokes_along([np.cos(angle), np.sin(angle)], samples)


def koosh(spokes: int, samples: int) -> Points:
    """In 3D, by the two golden means (Chan and others, 2009)."""
    height = np.arange(spokes) * 0.465571231876768 % 1
    angle = 2 * np.pi * (np.arange(spokes) * 0.682327803828019 % 1)
    ring = np.sqrt(1 - height**2)
    return spokes_along([height, ring * np.cos(angle), ring * np.sin(angle)], samples)


def cartesian(length: int, step: int) -> Points:
    """Every `step`th line, and the 23 about the centre."""
    lines = np.arange(length) - length // 2
    kept = lines[(lines % step == 0) | (abs(lines) < 12)]
    cells = np.stack(np.meshgrid(kept, lines, indexing="ij"), -1).reshape(-1, 2)
    return cells * (2 * np.pi / length)


@dataclass(frozen=True)
class Job:
    name: str
    shape: tuple[int, ...]
    coils: int
    points: Points
    frames: int = 1

    def keywords(self) -> dict[str, Any]:
        """For `larmor.reconstruct`."""
        if self.frames == 1:
            return {"units": "radians"}
        each = len(self.points) // self.frames
        return {"units": "radians", "frames": np.repeat(np.arange(self.frames), each)}


def the_slice() -> Job:
    return Job("Slice", (256, 256), 12, radial(34, 512))


def other_shapes() -> list[Job]:
    """They follow the slice in a cold start."""
    return [
        Job("240², 12 coils", (240, 240), 12, radial(34, 480)),
        Job("320², 20 coils", (320, 320), 20, radial(55, 640)),
        Job("Cartesian 288², 12 coils", (288, 288), 12, cartesian(288, 3)),
    ]


def calls() -> list[Job]:
    return [
        the_slice(),
        Job("Large slice", (320, 320), 32, radial(144, 640)),
        Job("Movie", (192, 192), 16, radial(520, 384), frames=40),
        Job("Volume", (192, 192, 192), 16, koosh(12000, 384)),
    ]


def stacks() -> list[Job]:
    return [
        Job("Radial stack", (256, 256), 16, radial(89, 512)),
        Job("Cartesian stack", (320, 320), 16, cartesian(320, 4)),
    ]


def simulate(job: Job, xp: ModuleType) -> tuple[Any, Any]:
    """The samples and the true magnitudes, as arrays of NumPy or CuPy.

    The object is a chequered ball. In a movie it swells and shrinks by 5%, twice.
    """
    lines = [xp.linspace(-1, 1, length, dtype="f4") for length in job.shape]
    axes = xp.stack(xp.meshgrid(*lines, indexing="ij"))
    random = np.random.default_rng(0)
    centres = random.normal(size=(job.coils, len(job.shape)) + (1,) * len(job.shape))
    distances = (((axes - xp.asarray(centre, "f4")) ** 2).sum(0) for centre in centres)
    maps = xp.stack([xp.exp((-0.5 + 0.5j) * one).astype("c8") for one in distances])
    sensitivity = xp.linalg.norm(maps, axis=0)
    device = "cpu" if xp is np else "cuda"
    samples, truths = [], []
    for frame, points in enumerate(np.split(job.points, job.frames)):
        moved = axes * float(1 + 0.05 * np.sin(4 * np.pi * frame / job.frames))
        squares = xp.sign(xp.sin(9 * moved[0]) * xp.sin(7 * moved[1]))
        image = ((moved**2).sum(0) < 0.7) * (1 + 0.4 * squares)
        plan = larmor.Nufft(
            points, job.shape, units="radians", batch=job.coils, device=device
        )
        samples.append(plan.forward((maps * image).astype("c8")))
        truths.append(image * sensitivity)
    exact = xp.concatenate(samples, axis=1)
    noise = xp.asarray(random.standard_normal(exact.shape, np.float32))
    noisy = (exact + NOISE * abs(exact).max() * noise).astype("c8")
    return noisy, xp.stack(truths).squeeze()


def error(image: Any, truth: Any) -> float:
    """Of the magnitudes, with the best gain."""
    found = abs(image).astype("f8")
    difference = found * ((found * truth).sum() / (found**2).sum()) - truth
    return float(((difference**2).sum() / (truth.astype("f8") ** 2).sum()) ** 0.5)
