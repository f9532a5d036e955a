"""Solvers for ‖√W (A x - y)‖² and a penalty. W is what A's `set_weights` was given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple

from .._arguments import count
from .._arrays import Array, library_of
from .._operators import Operator
from ._penalties import Penalty

Denoiser = Callable[[Any, float], Any]
"""From x and a step to the z that minimises g(z) + ‖z - x‖² / (2 step), or the like."""
Stop = Literal["converged", "iteration-limit", "accuracy-limit"]


@dataclass(frozen=True, kw_only=True)
class Solution(Generic[Array]):
    """`x` is of y's kind and in its place. There is a relative residual for each iteration."""

    x: Array
    residuals: tuple[float, ...]
    stop: Stop


class Problem(NamedTuple):
    """As the native module takes it."""

    solver: str
    y: Any
    x: Any
    stream: int | None
    lam: float
    penalties: list[dict[str, Any]]
    iterations: int
    tolerance: float


def _in_place(denoiser: Denoiser, like: Any) -> tuple[Any, ...]:
    """A function of the step, the array that it denoises, and its stream."""
    library = library_of("x", like)
    array = library.copied(like)

    def denoise(step: float) -> None:
        # The denoiser may keep or change what it is given.
        result = denoiser(library.copied(array), step)
        if type(library_of("the denoiser's result", result)) is not type(library):
            raise TypeError(f"the denoiser must return a {library.name} array")
        if result.shape != array.shape:
            raise ValueError(
                f"the denoiser returned shape {tuple(result.shape)}, "
                f"but was given {tuple(array.shape)}"
            )
        array[...] = library.detached(result)

    return denoise, array, library.stream(array)


def _fields(penalty: Penalty | Denoiser, operator: Operator, x: Any) -> dict[str, Any]:
    leading = x.ndim - max(len(operator._common.shape), 1)
    shapes = {"leading": tuple(x.shape[:leading]), "shape": tuple(x.shape[leading:])}
    if isinstance(penalty, Penalty):
        return shapes | penalty._fields(leading, x.ndim)
    if not callable(penalty):
        raise TypeError(
            f"a penalty is {penalty!r}, but must be a Penalty or a function"
        )
    return shapes | {"kind": "denoiser", "denoiser": _in_place(penalty, x)}


def _solve(
    solver: str,
    operator: Operator,
    y: Array,
    x0: Array | None,
    limits: tuple[int, float],
    lam: float = 0.0,
    penalties: Sequence[Penalty | Denoiser] = (),
) -> Solution[Array]:
    if not isinstance(operator, Operator):
        raise TypeError("`operator` must be a Nufft, StackedNufft, Sense or Type3")
    for value in lam, *(each.lam for each in penalties if isinstance(each, Penalty)):
        if not 0 <= value < math.inf:
            raise ValueError(f"`lam` is {value}, but must be finite, and zero or more")
    library = library_of("y", y)
    if x0 is None:
        x = library.empty(y, operator.input_shape, operator.dtype.name)
        x[...] = 0
    elif type(library_of("x0", x0)) is type(library):
        x = library.copied(library.plain(x0))
    else:
        raise TypeError(f"`x0` must be a {library.name} array, as `y` is")
    problem = Problem(
        solver,
        operator._flat("y", library.plain(y)),
        x,
        library.stream(x),
        lam,
        [_fields(penalty, operator, x) for penalty in penalties],
        count("iterations", limits[0]),
        limits[1],
    )
    residuals, stop = operator._plan.solve(problem)
    return Solution(x=x, residuals=tuple(residuals), stop=stop)


def least_squares(
    operator: Operator,
    y: Array,
    *,
    lam: float = 0.0,
    x0: Array | None = None,
    iterations: int = 100,
    tolerance: float = 1e-6,
) -> Solution[Array]:
    """Minimises ‖√W (A x - y)‖² + lam ‖x‖², by conjugate gradients on the normal operator.

    W is what the operator's `set_weights` was given. It starts from `x0` or zero, and
    stops after `iterations` or at a relative residual of `tolerance`. Ctrl-C stops it too.
    """
    return _solve("least_squares", operator, y, x0, (iterations, tolerance), lam)


def lsmr(
    operator: Operator,
    y: Array,
    *,
    lam: float = 0.0,
    x0: Array | None = None,
    iterations: int = 100,
    tolerance: float = 1e-6,
) -> Solution[Array]:
    """The same as `least_squares`. It is slower, but stands a worse condition."""
    return _solve("lsmr", operator, y, x0, (iterations, tolerance), lam)


def fista(
    operator: Operator,
    y: Array,
    penalty: Penalty | Denoiser,
    *,
    x0: Array | None = None,
    iterations: int = 100,
    tolerance: float = 1e-6,
) -> Solution[Array]:
    """Minimises ‖√W (A x - y)‖² + penalty(x). Density weights make it many times faster.

    In place of a penalty it takes a function `denoiser(x, step)`. That runs on the
    caller's thread, gets an array of y's kind and in its place, and returns the z that
    minimises g(z) + ‖z - x‖² / (2 step), or what stands for it. The other arguments are as
    for `least_squares`.
    """
    return _solve("fista", operator, y, x0, (iterations, tolerance), 0.0, [penalty])


def primal_dual(
    operator: Operator,
    y: Array,
    penalty: Penalty | Denoiser,
    *,
    x0: Array | None = None,
    iterations: int = 100,
    tolerance: float = 1e-6,
) -> Solution[Array]:
    """The same as `fista`, without a normal operator. It needs far more iterations."""
    limits = iterations, tolerance
    return _solve("primal_dual", operator, y, x0, limits, 0.0, [penalty])


def admm(
    operator: Operator,
    y: Array,
    *penalties: Penalty | Denoiser,
    x0: Array | None = None,
    iterations: int = 100,
    tolerance: float = 1e-6,
) -> Solution[Array]:
    """The same as `fista`, for a sum of penalties. An iteration takes six times as long."""
    return _solve("admm", operator, y, x0, (iterations, tolerance), 0.0, penalties)
