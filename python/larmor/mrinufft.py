"""Importing this module adds the backend "larmor" to mri-nufft."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
from mrinufft._utils import proper_trajectory
from mrinufft.operators.base import FourierOperatorBase

from . import _mri
from ._arrays import library_of, on_host
from ._operators import Nufft, Operator, Sense

__all__ = ["MRILarmor"]


class MRILarmor(FourierOperatorBase):
    """The arguments are those of mri-nufft's other backends, and `tol` and `device`.

    `eps` is another name for `tol`. All coils are transformed together, whatever
    `n_trans` is. The precision is that of the samples.
    """

    backend = "larmor"
    available = True
    autograd_available = True

    def __init__(
        self,
        samples: Any,
        shape: Sequence[int],
        density: Any = False,
        n_coils: int = 1,
        n_batchs: int = 1,
        n_trans: int = 1,
        smaps: Any = None,
        squeeze_dims: bool = True,
        *,
        tol: float | None = None,
        eps: float | None = None,
        device: object = "best",
    ) -> None:
        super().__init__()
        self.shape, self.n_coils, self.n_batchs = tuple(shape), n_coils, n_batchs
        self.n_trans, self.squeeze_dims = n_trans, squeeze_dims
        tol = eps if tol is None else tol
        self._settings: dict[str, Any] = {"tol": tol, "device": device}
        self._planned: tuple[Any, int, Operator] | None = None
        self._is_mirrored = False
        self.update_samples(samples)
        self.dtype = np.float64 if self._samples.dtype == np.float64 else np.float32
        self.compute_density(density)
        if hasattr(smaps, "shape"):
            smaps = on_host("smaps", smaps, self.cpx_dtype)
        self.compute_smaps(smaps)

    def update_samples(self, new_samples: Any, *, unsafe: bool = False) -> None:
        """Moves the operator to other samples. `unsafe` ones are taken as radians."""
        samples = library_of("samples", new_samples).to_host(new_samples)
        if samples.shape[-1:] != (self.ndim,):
            raise ValueError(
                f"`samples` has shape {samples.shape}, but must end in {self.ndim}"
            )
        samples = np.array(samples).reshape(-1, self.ndim)
        samples = samples if unsafe else proper_trajectory(samples, "pi")
        if self._planned and isinstance(self._planned[2], Nufft):
            self._planned[2].set_points(samples)
        else:
            self._planned = None
        self._samples = samples
        if self._density_method:
            self.compute_density(self._density_method)

    def _plan(self) -> Operator:
        """The coils of an operator may change, and so may its maps, also in place."""
        if self._planned:
            maps, coils, plan = self._planned
            if coils == self.n_coils and np.array_equal(maps, self.smaps):
                return plan
        if self.uses_sense:
            maps = np.asarray(self.smaps, self.cpx_dtype)
            plan = Sense(self._samples, maps, units="radians", **self._settings)
        else:
            plan = Nufft(
                self._samples,
                self.shape,
                units="radians",
                batch=self.n_coils,
                dtype=self.cpx_dtype,
                **self._settings,
            )
        self._planned = copy(self.smaps), self.n_coils, plan
        return plan

    def _apply(self, data: Any, out: Any, is_adjoint: bool) -> Any:
        plan, library = self._plan(), library_of("data", data)
        apply = plan.adjoint if is_adjoint else plan.forward
        given, made = plan.input_shape, plan.output_shape
        data = library.moved(data, data, self.cpx_dtype.name)
        if is_adjoint:
            given, made = made, given
            if self.uses_density:
                weights = self.density
                if type(library_of("density", weights)) is not type(library):
                    weights = library_of("density", weights).to_host(weights)
                data = data * library.moved(weights, data, self.cpx_dtype.name)
        result = library.empty(data, (self.n_batchs, *made), self.cpx_dtype.name)
        for batch, entry in enumerate(data.reshape(self.n_batchs, *given)):
            apply(entry.conj() if self._is_mirrored else entry, result[batch])
        result /= float(self.norm_factor)
        result = result.conj() if self._is_mirrored else result
        shape = self.img_full_shape if is_adjoint else self.ksp_full_shape
        if out is not None:
            out[...], result = result.reshape(out.shape), out
        return self._safe_squeeze(result.reshape(shape))

    def op(self, data: Any, ksp: Any = None) -> Any:
        """From images to samples."""
        self.check_shape(image=data, ksp=ksp)
        return self._apply(data, ksp, False)

    def adj_op(self, coeffs: Any, img: Any = None) -> Any:
        """From samples, times any density, to images."""
        self.check_shape(image=img, ksp=coeffs)
        return self._apply(coeffs, img, True)

    def data_consistency(self, image_data: Any, obs_data: Any) -> Any:
        """`adj_op` of the residual. The samples may have any of the shapes of `op`."""
        samples = self.op(image_data)
        return self.adj_op(
            (samples - obs_data.reshape(samples.shape)).reshape(self.ksp_full_shape)
        )

    def _op(self, image: Any, coeffs: Any) -> Any:
        """Later versions of mri-nufft ask for this: coil images to samples, in place."""
        return self._apply_to_coils(image, coeffs, False)

    def _adj_op(self, coeffs: Any, image: Any) -> Any:
        """Its adjoint, after any density."""
        return self._apply_to_coils(coeffs, image, True)

    def _apply_to_coils(self, data: Any, out: Any, is_adjoint: bool) -> Any:
        plain = copy(self)
        plain._smaps, plain._planned, plain.n_batchs = None, None, 1
        size = self.n_samples if is_adjoint else math.prod(self.shape)
        plain.n_coils = math.prod(data.shape) // size
        plain._apply(data, out, is_adjoint)
        return out

    @classmethod
    def pipe(
        cls,
        kspace_loc: Any,
        volume_shape: Sequence[int],
        max_iter: int = 10,
        osf: float = 2,
        normalize: bool = True,
        **settings: Any,
    ) -> Any:
        """Weights with which `adj_op` nearly undoes `op`.

        A larger `osf` narrows the kernel that measures the density. With `normalize`, a
        uniform image keeps its mean magnitude. Other `settings` are the operator's.
        """
        if not osf > 0:
            raise ValueError(f"`osf` is {osf}, but must be positive")
        settings.update(n_coils=1, n_batchs=1)
        nufft = cls(kspace_loc, volume_shape, **settings)
        wider = [math.ceil(length * osf / 2) for length in volume_shape]
        weights = _mri.density(
            nufft.samples, wider, units="radians", iterations=max_iter
        )
        weights *= float(nufft.norm_factor) ** 2
        if normalize:
            uniform = np.ones(nufft.shape, nufft.cpx_dtype)
            weights /= abs(nufft.adj_op(weights * nufft.op(uniform))).mean()
        return weights

    def _make_plan_grad(self) -> None:
        """One plan serves both signs."""

    @contextmanager
    def grad_traj_plan(self) -> Iterator[None]:
        """Within this, the operator is its complex conjugate."""
        self._is_mirrored = True
        try:
            yield
        finally:
            self._is_mirrored = False
