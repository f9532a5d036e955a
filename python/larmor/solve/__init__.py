"""Iterative solvers for `Nufft`, `StackedNufft`, `Sense` and `Type3`, and their penalties."""

from ._penalties import (
    L1,
    L1Wavelet,
    LocallyLowRank,
    Penalty,
    SlidingDct,
    Tikhonov,
    TotalGeneralisedVariation,
    TotalVariation,
)
from ._solvers import Solution, admm, fista, least_squares, lsmr, primal_dual

__all__ = [
    "L1",
    "L1Wavelet",
    "LocallyLowRank",
    "Penalty",
    "SlidingDct",
    "Solution",
    "Tikhonov",
    "TotalGeneralisedVariation",
    "TotalVariation",
    "admm",
    "fista",
    "least_squares",
    "lsmr",
    "primal_dual",
]
