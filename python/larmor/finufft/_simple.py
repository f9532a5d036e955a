"""FINUFFT's nine functions, which plan and execute one transform."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from .._arguments import COMPLEX, REAL
from .._arrays import Array, dtype_name, library_of
from ._plan import Plan


def _transform(
    nufft_type: int,
    modes_or_dim: Any,
    points: list[Any],
    frequencies: list[Any],
    data: Array,
    out: Array | None,
    eps: float,
    isign: int,
    options: dict[str, Any],
) -> Array:
    library_of("x", points[0])
    try:
        dtype = COMPLEX[REAL.index(dtype_name("x", points[0].dtype, REAL))]
    except TypeError as error:
        raise RuntimeError(str(error)) from None
    shape = _shape("c", data)
    n_trans = shape[0] if len(shape) > (len(points) if nufft_type == 2 else 1) else 1
    plan = Plan(nufft_type, modes_or_dim, n_trans, eps, isign, dtype, **options)
    coordinates = [
        *zip("xyz", points, strict=False),
        *zip("stu", frequencies, strict=False),
    ]
    plan.setpts(**dict(coordinates))
    return plan.execute(data, out)


def _shape(name: str, array: Any) -> tuple[int, ...]:
    library_of(name, array)
    return tuple(array.shape)


def _modes_in(name: str, array: Any, dim: int) -> tuple[int, ...]:
    shape = _shape(name, array)
    if len(shape) not in (dim, dim + 1):
        raise RuntimeError(
            f"`{name}` has {len(shape)} axes, but must have {dim} or {dim + 1}"
        )
    return shape[-dim:]


def _modes(n_modes: object, out: Any, dim: int) -> tuple[Any, ...]:
    if n_modes is None and out is not None:
        return _modes_in("out", out, dim)
    modes = n_modes if isinstance(n_modes, tuple) else (n_modes,) * dim
    if len(modes) != dim or not all(isinstance(length, Integral) for length in modes):
        raise RuntimeError(
            f"`n_modes` is {n_modes!r}, but must be an integer or a tuple of {dim}"
        )
    return modes


def nufft1d1(
    x: Any,
    c: Array,
    n_modes: int | Iterable[int] | None = None,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """From values `c` at points to modes, along one axis."""
    return _transform(1, _modes(n_modes, out, 1), [x], [], c, out, eps, isign, kwargs)


def nufft1d2(
    x: Any,
    f: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = -1,
    **kwargs: Any,
) -> Array:
    """From modes `f` to values at points, along one axis."""
    return _transform(2, _modes_in("f", f, 1), [x], [], f, out, eps, isign, kwargs)


def nufft1d3(
    x: Any,
    c: Array,
    s: Any,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """From values `c` at points to scattered frequencies, along one axis."""
    return _transform(3, 1, [x], [s], c, out, eps, isign, kwargs)


def nufft2d1(
    x: Any,
    y: Any,
    c: Array,
    n_modes: int | Iterable[int] | None = None,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """From values `c` at points to modes, along two axes."""
    return _transform(
        1, _modes(n_modes, out, 2), [x, y], [], c, out, eps, isign, kwargs
    )


def nufft2d2(
    x: Any,
    y: Any,
    f: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = -1,
    **kwargs: Any,
) -> Array:
    """From modes `f` to values at points, along two axes."""
    return _transform(2, _modes_in("f", f, 2), [x, y], [], f, out, eps, isign, kwargs)


def nufft2d3(
    x: Any,
    y: Any,
    c: Array,
    s: Any,
    t: Any,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """From values `c` at points to scattered frequencies, along two axes."""
    return _transform(3, 2, [x, y], [s, t], c, out, eps, isign, kwargs)


def nufft3d1(
    x: Any,
    y: Any,
    z: Any,
    c: Array,
    n_modes: int | Iterable[int] | None = None,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """From values `c` at points to modes, along three axes."""
    return _transform(
        1, _modes(n_modes, out, 3), [x, y, z], [], c, out, eps, isign, kwargs
    )


def nufft3d2(
    x: Any,
    y: Any,
    z: Any,
    f: Array,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = -1,
    **kwargs: Any,
) -> Array:
    """From modes `f` to values at points, along three axes."""
    return _transform(
        2, _modes_in("f", f, 3), [x, y, z], [], f, out, eps, isign, kwargs
    )


def nufft3d3(
    x: Any,
    y: Any,
    z: Any,
    c: Array,
    s: Any,
    t: Any,
    u: Any,
    out: Array | None = None,
    eps: float = 1e-6,
    isign: int = 1,
    **kwargs: Any,
) -> Array:
    """From values `c` at points to scattered frequencies, along three axes."""
    return _transform(3, 3, [x, y, z], [s, t, u], c, out, eps, isign, kwargs)
