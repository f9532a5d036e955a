"""The non-uniform FFT as a PyTorch module, with gradients for data and points."""

import math
from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _operators
from ._arguments import COMPLEX, FieldOfView, Units, as_rows, real_part
from ._arrays import dtype_name, library_of, on_host

__all__ = ["Nufft"]


class _Plan(_operators.Nufft):
    """A plan that follows whichever points it is called with."""

    def __init__(self, points: Tensor, learns: bool, **settings: Any) -> None:
        self._is_differentiable = learns
        super().__init__(points, **settings)
        self._points, self._lock = points, Lock()

    def _move(self, points: Tensor) -> None:
        if points is not self._points:
            self.set_points(points)
            self._points = points

    def transform(self, x: Tensor, points: Tensor, is_adjoint: bool) -> Tensor:
        with self._lock:
            self._move(points)
            return self.adjoint(x) if is_adjoint else self.forward(x)

    def gradient(self, images: Tensor, samples: Tensor, points: Tensor) -> Tensor:
        library = library_of("x", images)
        out = library.empty(images, as_rows(points).shape, real_part(self._dtype))
        images, samples = library.plain(images), library.plain(samples)
        with self._lock:
            self._move(points)
            self._plan.gradient(images, samples, out, library.stream(images))
        return out.to(points).reshape(points.shape)


class _Transform(torch.autograd.Function):
    """`points` link the graph, and `snapshot` has their values for good."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        points: Tensor,
        snapshot: Tensor,
        plan: _Plan,
        is_adjoint: bool,
    ) -> Tensor:
        ctx.save_for_backward(x if points.requires_grad else None)
        ctx.settings = points, snapshot, plan, is_adjoint
        return plan.transform(x, snapshot, is_adjoint)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x,), (points, snapshot, plan, is_adjoint) = ctx.saved_tensors, ctx.settings
        of_x = of_points = None
        if ctx.needs_input_grad[0]:
            of_x = _Transform.apply(gradient, points, snapshot, plan, not is_adjoint)
        if ctx.needs_input_grad[1]:
            images, samples = (gradient, x) if is_adjoint else (x, gradient)
            of_points = _PointsGradient.apply(images, samples, points, snapshot, plan)
        return of_x, of_points, None, None, None


class _PointsGradient(torch.autograd.Function):
    """A node of its own, so that a second derivative is an error and not zero."""

    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        samples: Tensor,
        points: Tensor,
        snapshot: Tensor,
        plan: _Plan,
    ) -> Tensor:
        return plan.gradient(images, samples, snapshot)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> None:
        raise NotImplementedError("the gradient of the points has no derivative")


class Nufft(torch.nn.Module):
    """`larmor.Nufft`, from [..., *shape] to [..., samples].

    Give the points as a `torch.nn.Parameter` to learn them, or pass computed ones to
    each call. The module keeps a plan for each device, dtype and batch that it meets.
    The other arguments are as for `larmor.Nufft`.
    """

    points: Tensor

    def __init__(
        self,
        points: Any,
        shape: Sequence[int],
        *,
        units: Units,
        field_of_view: FieldOfView = None,
        tol: float | None = None,
        reproducible: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(points, torch.nn.Parameter):
            self.points = points
        elif isinstance(points, Tensor):
            self.register_buffer("points", points)
        else:
            # A copy, since a change through NumPy would go unseen.
            values = on_host("points", points, np.float64)
            self.register_buffer("points", torch.tensor(values))
        self.shape = tuple(shape)
        self._settings = {
            "units": units,
            "field_of_view": field_of_view,
            "tol": tol,
            "reproducible": reproducible,
        }
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._snapshot: Tensor | None = None
        self._source: tuple[Tensor | None, int] = None, 0

    def forward(self, x: Tensor, points: Tensor | None = None) -> Tensor:
        """The samples of images `x`, at `points` or at the module's own."""
        return self._transform("x", x, points, False)

    def adjoint(self, y: Tensor, points: Tensor | None = None) -> Tensor:
        """The images of samples `y`, with no weights and no scaling."""
        return self._transform("y", y, points, True)

    def _transform(
        self, argument: str, x: Tensor, points: Tensor | None, is_adjoint: bool
    ) -> Tensor:
        points = self.points if points is None else points
        if not (isinstance(x, Tensor) and isinstance(points, Tensor)):
            raise TypeError(f"`{argument}` and `points` must be tensors")
        given, made = self.shape, tuple(points.shape[:1])
        if is_adjoint:
            given, made = made, given
        leading = x.shape[: x.ndim - len(given)]
        if x.shape != (*leading, *given):
            raise ValueError(
                f"`{argument}` has shape {tuple(x.shape)}, but must end in {given}"
            )
        dtype, batch = dtype_name(argument, x.dtype, COMPLEX), math.prod(leading)
        snapshot, learns = self._snapshot_of(points), points.requires_grad
        key = x.device, dtype, batch, learns
        if key not in self._plans:
            self._plans[key] = _Plan(
                snapshot,
                learns,
                shape=self.shape,
                batch=batch,
                dtype=dtype,
                device=x.device,
                **self._settings,
            )
        result: Tensor = _Transform.apply(
            x.reshape(batch, *given), points, snapshot, self._plans[key], is_adjoint
        )
        return result.reshape(*leading, *made)

    def _snapshot_of(self, points: Tensor) -> Tensor:
        """The same copy as last time, if the values are the same.

        Comparing them waits for a GPU, so fixed points go by their version. Learned ones
        are often changed through `.data`, which leaves that as it is.
        """
        last, (source, version) = self._snapshot, self._source
        is_fixed = not (points.requires_grad or points.is_inference())
        self._source = (points, points._version) if is_fixed else (None, 0)
        if last is not None and (last.device, last.dtype) == (
            points.device,
            points.dtype,
        ):
            is_untouched = is_fixed and points._version == version and points is source
            if is_untouched or last.equal(points):
                return last
        self._snapshot = points.detach().clone()
        return self._snapshot

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_plans": {}, "_snapshot": None, "_source": (None, 0)}
