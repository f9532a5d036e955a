"""The plans behind the layers. They outlive their modules, as those of `torch.fft` do."""

import json
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _core
from .._arguments import CommonArguments, Units
from .._arrays import library_of

MAX_PLANS = 8


class Settings(NamedTuple):
    """A module's arguments. An operator of PyTorch's takes them as text."""

    shape: tuple[int, ...]
    units: Units
    field_of_view: tuple[float, ...] | None
    tol: float | None
    reproducible: bool

    def __str__(self) -> str:
        return json.dumps(self)


@cache
def parsed(settings: str) -> Settings:
    shape, units, metres, tol, reproducible = json.loads(settings)
    return Settings(tuple(shape), units, metres and tuple(metres), tol, reproducible)


def no_tensor() -> None:
    return None


class Plan:
    """A native plan and its present points. It can take others, of about as many samples."""

    def __init__(self, key: tuple[Any, ...], points: Tensor) -> None:
        settings, device, dtype, coils, _ = self.key = key
        shape, units, metres, tol, reproducible = parsed(settings)
        library = library_of("points", points)
        common = CommonArguments.of(
            points[0], shape, units, metres, device, None, reproducible, True
        )
        is_double, stream = dtype == torch.complex128, library.stream(points)
        self.batch = _core.Batch(common, is_double, tol, coils, stream)
        self.points: Tensor | None = None
        # The tensor that those were copied from, while it lives and cannot change.
        self.source: Callable[[], Tensor | None] = no_tensor

    def has(self, points: Tensor) -> bool:
        """This waits for a GPU."""
        own = self.points
        return own is not None and own.dtype == points.dtype and own.equal(points)

    def move_to(self, points: Tensor) -> None:
        self.points = None
        self.batch.set_points(points, library_of("points", points).stream(points))
        self.points = points.clone()

    def apply(
        self, direction: str, x: Tensor, maps: Tensor | None, out: Tensor
    ) -> None:
        library = library_of("x", x)
        maps = None if maps is None else library.plain(maps)
        self.batch.apply(direction, library.plain(x), maps, out, library.stream(x))


# The one that was used last comes last.
_plans: list[Plan] = []
_lock = Lock()
_inherited: list[Plan] = []


def free_plans() -> None:
    """Frees the plans that `larmor.torch` keeps. Later calls make them again."""
    with _lock:
        _plans.clear()


def _after_fork() -> None:
    """A child can neither use nor free its parent's plans on a GPU."""
    global _lock
    _inherited.extend(_plans)
    _plans.clear()
    _lock = Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _plan_for(key: tuple[Any, ...], points: Tensor) -> Plan:
    """One that has these points, or else one whose points nobody holds any more."""
    points = library_of("points", points).plain(points.detach().to(key[1]))
    fitting = [plan for plan in reversed(_plans) if plan.key == key]
    if plan := next((plan for plan in fitting if plan.has(points)), None):
        return plan
    plan = next((plan for plan in fitting if plan.source() is None), None)
    if plan is None:
        del _plans[: 1 - MAX_PLANS]
        plan = Plan(key, points)
        _plans.append(plan)
    plan.move_to(points)
    return plan


@contextmanager
def planned(
    settings: str, points: Tensor, is_frozen: bool, like: Tensor, coils: int
) -> Iterator[Plan]:
    """For [items, samples, axes] `points`, of which frozen ones never change."""
    # The grid suits the number of samples that a plan first had, and decides the bits.
    samples = points.shape[1]
    size = samples if parsed(settings).reproducible else samples.bit_length()
    key = settings, like.device, like.dtype, coils, size
    with _lock:
        known = (plan for plan in _plans if plan.key == key and plan.source() is points)
        plan = next(known, None) if is_frozen else None
        if plan is None:
            plan = _plan_for(key, points)
            plan.source = weakref.ref(points) if is_frozen else no_tensor
        _plans.remove(plan)
        _plans.append(plan)
        yield plan
