"""Conjugate gradients for a batch of systems, without waiting for the device."""

from collections.abc import Callable

import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Re⟨a, b⟩ for each entry, in a shape that broadcasts over it."""
    products = torch.view_as_real(a) * torch.view_as_real(b)
    return products.sum(tuple(range(1, products.ndim)), keepdim=True)[..., 0]


def peak(x: Tensor) -> Tensor:
    """Each entry's greatest magnitude, in a shape that broadcasts over it."""
    return x.abs().amax(tuple(range(1, x.ndim)), keepdim=True)


def conjugate_gradients(
    apply: Callable[[Tensor], Tensor],
    b: Tensor,
    start: Tensor | None,
    steps: int,
    tol: float,
    aim: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The solution, which entries have come close to `tol`, and which are singular.

    Each entry has step lengths of its own. It ends at a relative residual of `aim`, or at a direction
    with that share of the greatest curvature: further steps would only magnify the errors of
    `apply` and `b`. One input may err by three times `tol`, and never reach its aim. So an entry
    that came that close returns to its best iterate.
    """
    residual = b if start is None else b - apply(start)
    # Scaled to 1, the data's squares cannot overflow.
    scale = torch.maximum(peak(b), peak(residual))
    scale = torch.where(scale == 0, 1, scale)
    b, residual = (torch.complex(v.real / scale, v.imag / scale) for v in (b, residual))
    x, direction = b.new_zeros(b.shape), residual.clone()
    squares, of_b = dot(residual, residual), dot(b, b)
    enough, close = aim**2 * of_b, (3 * tol) ** 2 * of_b
    steepest, length = torch.zeros_like(squares), squares
    has_ended = is_singular = torch.zeros_like(squares, dtype=torch.bool)
    best, least = x, close
    for _ in range(steps):
        product = apply(direction)
        curvature = dot(direction, product)
        has_ended = has_ended | (squares <= enough)
        steepest = torch.fmax(steepest, curvature / length)
        is_singular = is_singular | (
            (curvature <= aim * steepest * length) & ~has_ended
        )
        has_ended = has_ended | is_singular
        step = (squares / curvature).masked_fill_(has_ended, 0)
        x.addcmul_(step, direction)
        residual.addcmul_(step, product, value=-1)
        earlier, squares = squares, dot(residual, residual)
        is_better = squares <= least
        best, least = torch.where(is_better, x, best), torch.fmin(squares, least)
        kept = (squares / earlier).masked_fill_(has_ended, 0)
        direction = torch.addcmul(residual, kept, direction)
        # The squared norm of the new direction, to which the residual is orthogonal.
        length = squares + kept * kept * length
    is_close = least < close
    x = torch.where(is_close, best, x).mul_(scale)
    return x if start is None else x.add_(start), is_close, is_singular
