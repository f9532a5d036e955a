"""The layers as operators of PyTorch's, which `torch.compile` takes as they are.

Points are [items, samples, axes], with one item for all entries or one for each. Samples
are [entries, coils, samples], and maps [entries, coils, *shape]. Images are
[entries, *shape] with maps, and [entries, coils, *shape] without.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _core
from ._plans import parsed, planned

Gradients = tuple[Tensor | None, ...]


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


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Re⟨a, b⟩ for each entry, in a shape that broadcasts over it."""
    products = torch.view_as_real(a) * torch.view_as_real(b)
    return products.sum(tuple(range(1, products.ndim)), keepdim=True)[..., 0]


def _conjugate_gradients(
    apply: Callable[[Tensor], Tensor],
    b: Tensor,
    start: Tensor | None,
    steps: int,
    tol: float,
) -> tuple[Tensor, Tensor]:
    """The solution, with each entry's own step lengths, and which entries are singular.

    `apply` and `b` are right to `tol`. So an entry ends at such a residual, or at a direction
    with that share of the greatest curvature: further steps would only magnify the errors.
    One input may err by three times `tol`, and never reach that residual. An entry that came
    within three times it returns to its best iterate.
    """
    residual = b if start is None else b - apply(start)
    # Scaled to 1, the data's squares cannot overflow.
    scale = torch.maximum(b.abs(), residual.abs()).amax(tuple(range(1, b.ndim)), True)
    scale = torch.where(scale == 0, 1, scale)
    b, residual = (torch.complex(v.real / scale, v.imag / scale) for v in (b, residual))
    x, direction, squares = (
        b.new_zeros(b.shape),
        residual.clone(),
        _dot(residual, residual),
    )
    enough, steepest, length = tol**2 * _dot(b, b), torch.zeros_like(squares), squares
    has_ended = is_singular = torch.zeros_like(squares, dtype=torch.bool)
    best, least = x, 9 * enough
    for _ in range(steps):
        product = apply(direction)
        curvature = _dot(direction, product)
        has_ended = has_ended | (squares <= enough)
        steepest = torch.fmax(steepest, curvature / length)
        is_singular = is_singular | (
            (curvature <= tol * steepest * length) & ~has_ended
        )
        has_ended = has_ended | is_singular
        step = (squares / curvature).masked_fill_(has_ended, 0)
        x.addcmul_(step, direction)
        residual.addcmul_(step, product, value=-1)
        earlier, squares = squares, _dot(residual, residual)
        is_better = squares <= least
        best, least = torch.where(is_better, x, best), torch.fmin(squares, least)
        kept = (squares / earlier).masked_fill_(has_ended, 0)
        direction = torch.addcmul(residual, kept, direction)
        # The squared norm of the new direction, to which the residual is orthogonal.
        length = squares + kept * kept * length
    x = torch.where(least < 9 * enough, best, x).mul_(scale)
    return x if start is None else x.add_(start), is_singular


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

        x, is_singular = _conjugate_gradients(apply, b, start, steps, tol)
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
    of_lam = -_dot(x, of_b).sum_to_size(lam.shape) if ctx.needs_input_grad[3] else None
    pairs = geometry.normal_pairs(x, -of_b, maps) if ctx.wants_model else []
    of_maps, of_points = geometry.gradients(ctx, pairs, maps)
    return of_b, None, of_maps, of_lam, of_points, None, None, None, None


solve.register_autograd(_solve_backward, setup_context=_save_solve)
