"""The layers as operators of PyTorch's, which `torch.compile` takes as they are.

Points are [items, samples, axes], with one item for all entries or one for each. Samples
are [entries, coils, samples], and maps [entries, coils, *shape]. Images are
[entries, *shape] with maps, and [entries, coils, *shape] without.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .. import _core
from ._conjugate_gradients import conjugate_gradients, dot, peak
from ._plans import parsed, planned

Gradients = tuple[Tensor | None, ...]

# Relative to the solution. If the transform's error could grow beyond this, `solve` repeats by gridding.
MAX_MAGNIFIED_ERROR = 0.01


def _result(
    x: Tensor,
    maps: Tensor | None,
    points: Tensor,
    direction: str,
    settings: str,
    is_frozen: bool,
) -> Tensor:
    leading = (x if maps is None else maps).shape[:2]
    if direction == "forward":
        return x.new_empty((*leading, points.shape[1]))
    leading = leading if maps is None else leading[:1]
    return x.new_empty((*leading, *parsed(settings).shape))


@torch.library.custom_op("larmor::transform", mutates_args=())
def transform(
    x: Tensor,
    maps: Tensor | None,
    points: Tensor,
    direction: str,
    settings: str,
    is_frozen: bool,
) -> Tensor:
    """The `direction` is "forward", "adjoint" or, with maps, "normal"."""
    out = _result(x, maps, points, direction, settings, is_frozen)
    coils = (x if maps is None else maps).shape[1]
    with torch.no_grad(), planned(settings, points, is_frozen, x, coils) as plan:
        plan.apply(direction, x, maps, out)
    return out


transform.register_fake(_result)


class Geometry:
    """What an operator takes besides data."""

    def __init__(self, points: Tensor, settings: str, is_frozen: bool) -> None:
        self.points, self.settings, self.is_frozen = points, settings, is_frozen

    def __call__(self, direction: str, x: Tensor, maps: Tensor | None = None) -> Tensor:
        rest = self.points, direction, self.settings, self.is_frozen
        result: Tensor = transform(x, maps, *rest)
        return result

    def solve(
        self,
        b: Tensor,
        start: Tensor | None,
        maps: Tensor,
        lam: Tensor,
        steps: int,
        is_backward: bool,
    ) -> Tensor:
        rest = self.points, steps, is_backward, self.settings, self.is_frozen
        result: Tensor = solve(b, start, maps, lam, *rest)
        return result

    def points_gradient(self, x: Tensor, maps: Tensor | None, y: Tensor) -> Tensor:
        """Of Re⟨y, forward(x)⟩. A coordinate's derivative multiplies x by -i n."""
        shape, units, metres, *_ = parsed(self.settings)
        columns = []
        for axis, length in enumerate(shape):
            radians = {
                "radians": 1.0,
                "cycles-per-pixel": math.tau,
            }.get(units, math.tau * (metres[axis] if metres else 1.0) / length)
            positions = torch.arange(length, device=x.device) - length // 2
            ramp = positions.reshape(-1, *(1,) * (len(shape) - 1 - axis))
            products = y.conj() * self("forward", x * ramp, maps)
            columns.append(radians * products.imag.sum(1))
        gradient = torch.stack(columns, -1)
        return gradient.sum_to_size(self.points.shape).to(self.points)

    def gradients(
        self, ctx: Any, pairs: list[tuple[Tensor, Tensor]], maps: Tensor | None
    ) -> Gradients:
        """The maps' and the points' gradients of Σ Re⟨y, forward(x)⟩, over pairs (x, y)."""
        of_maps: Any = None
        of_points: Any = None
        for x, y in pairs:
            if ctx.wants_maps:
                term = self("adjoint", y) * x.conj().unsqueeze(1)
                of_maps = term if of_maps is None else of_maps + term
            if ctx.wants_points:
                term = self.points_gradient(x, maps, y)
                of_points = term if of_points is None else of_points + term
        return of_maps, of_points

    def normal_pairs(
        self, x: Tensor, other: Tensor, maps: Tensor | None
    ) -> list[tuple[Tensor, Tensor]]:
        """The pairs that give the gradients of Re⟨other, normal(x)⟩."""
        return [(x, self("forward", other, maps)), (other, self("forward", x, maps))]


def _note_needed_gradients(ctx: Any, maps: Tensor | None, points: Tensor) -> None:
    ctx.wants_maps = maps is not None and maps.requires_grad
    ctx.wants_points = points.requires_grad
    ctx.wants_model = ctx.wants_maps or ctx.wants_points


def _save_transform(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, maps, points, ctx.direction, *ctx.rest = inputs
    _note_needed_gradients(ctx, maps, points)
    ctx.save_for_backward(x if ctx.wants_model else None, maps, points)


def _transform_backward(ctx: Any, gradient: Tensor) -> Gradients:
    x, maps, points = ctx.saved_tensors
    geometry, of_x, pairs = Geometry(points, *ctx.rest), None, []
    opposite = {"forward": "adjoint", "adjoint": "forward", "normal": "normal"}
    if ctx.needs_input_grad[0]:
        of_x = geometry(opposite[ctx.direction], gradient, maps)
    if ctx.wants_model and ctx.direction == "normal":
        pairs = geometry.normal_pairs(x, gradient, maps)
    elif ctx.wants_model:
        pairs = [(x, gradient) if ctx.direction == "forward" else (gradient, x)]
    return of_x, *geometry.gradients(ctx, pairs, maps), None, None, None


transform.register_autograd(_transform_backward, setup_context=_save_transform)


@torch.library.custom_op("larmor::solve", mutates_args=())
def solve(
    b: Tensor,
    start: Tensor | None,
    maps: Tensor,
    lam: Tensor,
    points: Tensor,
    steps: int,
    is_backward: bool,
    settings: str,
    is_frozen: bool,
) -> Tensor:
    """Solves (normal + lam) x = b, where `lam` broadcasts over b.

    The result's gradients are those of the exact solution.
    """
    if not ((lam > 0) & lam.isfinite()).all():
        raise ValueError("`lam` must be finite and above zero")
    tol = parsed(settings).tol or _core.default_tolerance(b.dtype == torch.complex128)
    with (
        torch.no_grad(),
        planned(settings, points, is_frozen, b, maps.shape[1]) as plan,
    ):
        maps, product = maps.resolve_conj().contiguous(), b.new_empty(b.shape)

        def apply(x: Tensor) -> Tensor:
            plan.apply("normal", x, maps, product)
            return product.addcmul_(lam, x)

        def apply_by_gridding(x: Tensor) -> Tensor:
            samples = _result(x, maps, points, "forward", settings, is_frozen)
            plan.apply("forward", x, maps, samples)
            plan.apply("adjoint", samples, maps, product)
            return product.addcmul_(lam, x)

        x, is_close, is_singular = conjugate_gradients(apply, b, start, steps, tol, tol)
        # `normal` and the adjoint in b err differently, and a full solve divides that by `lam`.
        # Gridding errs as b does, so it resolves singular values down to `tol`, or to rounding.
        aim = max(tol**2, 10 * torch.finfo(lam.dtype).eps)
        if not is_backward and aim < tol:
            is_magnified = tol * peak(b) > MAX_MAGNIFIED_ERROR * lam * peak(x)
            needs_gridding = is_magnified & (is_close | is_singular)
            if needs_gridding.any():
                finer, is_close, _ = conjugate_gradients(
                    apply_by_gridding, b, start, steps, tol, aim
                )
                x = torch.where(needs_gridding & is_close, finer, x)
    # What the samples leave open stays as in the prior, but its gradient would be lost.
    if is_backward and is_singular.any():
        raise ValueError(
            f"`lam` is too small for a gradient at tol={tol}: "
            "raise it, or take a finer `tol` or fewer iterations"
        )
    return x


@solve.register_fake
def _solution(b: Tensor, *_: Any) -> Tensor:
    return b.new_empty(b.shape)


def _save_solve(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, _, maps, lam, points, ctx.steps, _, *ctx.rest = inputs
    _note_needed_gradients(ctx, maps, points)
    ctx.save_for_backward(output, maps, lam, points)


def _solve_backward(ctx: Any, gradient: Tensor) -> Gradients:
    """From d(M⁻¹b) = M⁻¹(db - dM x), so no iterate is kept."""
    x, maps, lam, points = ctx.saved_tensors
    geometry = Geometry(points, *ctx.rest)
    of_b = geometry.solve(gradient, None, maps, lam, ctx.steps, True)
    of_lam = -dot(x, of_b).sum_to_size(lam.shape) if ctx.needs_input_grad[3] else None
    pairs = geometry.normal_pairs(x, -of_b, maps) if ctx.wants_model else []
    of_maps, of_points = geometry.gradients(ctx, pairs, maps)
    return of_b, None, of_maps, of_lam, of_points, None, None, None, None


solve.register_autograd(_solve_backward, setup_context=_save_solve)
