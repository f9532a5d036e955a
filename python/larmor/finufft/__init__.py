"""FINUFFT's Python interface: `import larmor.finufft as finufft`.

With points p, modes k from -(N // 2) to (N - 1) // 2, and frequencies q:

    type 1   f[k] = Σ c[j] exp(±i k · p[j])
    type 2   c[j] = Σ f[k] exp(±i k · p[j])
    type 3   f[m] = Σ c[j] exp(±i q[m] · p[j])

The coordinates of p are `x`, `y` and `z`, and those of q are `s`, `t` and `u`. Arrays are
NumPy's, PyTorch's or CuPy's. `Plan` describes the other arguments.
"""

from ._plan import Plan
from ._simple import (
    nufft1d1,
    nufft1d2,
    nufft1d3,
    nufft2d1,
    nufft2d2,
    nufft2d3,
    nufft3d1,
    nufft3d2,
    nufft3d3,
)

__all__ = [
    "Plan",
    "nufft1d1",
    "nufft1d2",
    "nufft1d3",
    "nufft2d1",
    "nufft2d2",
    "nufft2d3",
    "nufft3d1",
    "nufft3d2",
    "nufft3d3",
]
