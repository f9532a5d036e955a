"""The settings of the library's penalties."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any

from .._arguments import optional_count


@dataclass(frozen=True)
class Penalty:
    """What all have in common: `lam` multiplies the penalty, and is absolute."""

    lam: float

    def _fields(self, leading: int, ndim: int) -> dict[str, Any]:
        """For an unknown with `ndim` axes, of which so many lead those of one image."""
        fields = asdict(self)
        if "axes" in fields:
            axes = range(leading, ndim) if fields["axes"] is None else fields["axes"]
            if not all(-ndim <= axis < ndim for axis in axes):
                raise ValueError(f"`axes` is {tuple(axes)}, but x has {ndim} axes")
            fields["axes"] = [axis % ndim for axis in axes]
        for name in fields.keys() & {"order", "levels", "shifts", "block"}:
            fields[name] = optional_count(name, fields[name])
        return {"kind": type(self).__name__, **fields}


@dataclass(frozen=True)
class Tikhonov(Penalty):
    """lam ‖x‖²."""


@dataclass(frozen=True)
class L1(Penalty):
    """lam Σ |x|."""


@dataclass(frozen=True)
class L1Wavelet(Penalty):
    """lam Σ |Ψx|, for orthonormal Daubechies wavelets of `order` 1 to 10.

    With several `shifts` it is averaged over them, which suits `fista` best.
    """

    _: KW_ONLY
    order: int = 2
    levels: int | None = None
    shifts: int = 1


@dataclass(frozen=True)
class TotalVariation(Penalty):
    """lam Σ |Dx|, with differences along `axes`: by default those of one image."""

    _: KW_ONLY
    axes: Sequence[int] | None = None
    isotropic: bool = True
    periodic: bool = True


@dataclass(frozen=True)
class TotalGeneralisedVariation(Penalty):
    """Like total variation, but it makes no stairs of a slope."""

    _: KW_ONLY
    axes: Sequence[int] | None = None


@dataclass(frozen=True)
class SlidingDct(Penalty):
    """The default penalty of `reconstruct`. It needs `fista`, and a fair start.

    With a `temporal` weight, its blocks span the frames on x's first axis.
    """

    _: KW_ONLY
    temporal: float | None = None


@dataclass(frozen=True)
class LocallyLowRank(Penalty):
    """lam times the nuclear norms of blocks of pixels, over the frames on x's first axis."""

    _: KW_ONLY
    block: int | None = None
    shifts: int = 1
