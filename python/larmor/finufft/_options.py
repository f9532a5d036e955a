"""The keyword options of FINUFFT, and ours among them."""

import warnings
from typing import Any, NamedTuple

_TUNING = {
    "debug",
    "fftw",
    "maxbatchsize",
    "nthreads",
    "showwarn",
    "spread_debug",
    "spread_kerformula",
    "spread_max_sp_size",
    "spread_nthr_atomic",
    "spread_sort",
    "upsampfac",
}
"""These change how FINUFFT computes a sum, and not which."""
_DEPRECATED = {"spread_kerevalmeth", "spread_kerpad", "spread_thread"}
_LOCKS = {"fftw_lock_data", "fftw_lock_fun", "fftw_unlock_fun"}


class Options(NamedTuple):
    has_fft_order: bool
    allows_coarser: bool
    device: object

    @classmethod
    def of(
        cls,
        *,
        modeord: int = 0,
        allow_tol_too_small: int = 0,
        spreadinterponly: int = 0,
        device: object = None,
        **others: Any,
    ) -> "Options":
        for name in others:
            if name in _LOCKS:
                raise TypeError(f"`{name}` cannot be set from Python")
            if name in _DEPRECATED:
                warnings.warn(
                    f"`{name}` has no effect", DeprecationWarning, stacklevel=3
                )
            elif name not in _TUNING:
                warnings.warn(f"there is no option `{name}`", Warning, stacklevel=3)
        if spreadinterponly:
            raise RuntimeError("`spreadinterponly` needs FINUFFT's own window")
        oversampling = others.get("upsampfac", 0)
        if oversampling != 0 and not oversampling > 1:
            raise RuntimeError(
                f"`upsampfac` is {oversampling}, but must be 0 or above 1"
            )
        return cls(modeord == 1, bool(allow_tol_too_small), device)
