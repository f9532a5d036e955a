"""The modules, which check their arguments and hold the points."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._arguments import CommonArguments, FieldOfView, Units, count
from .._arrays import on_host
from ._operators import Geometry
from ._plans import Settings


def _refuse_forward_mode(x: Tensor) -> None:
    """PyTorch would take the derivative of our operators as zero."""
    if not torch.compiler.is_compiling() and unpack_dual(x).tangent is not None:
        raise NotImplementedError("larmor.torch has no forward-mode derivatives")


def _check(argument: str, x: Tensor, shape: Sequence[int], like: Tensor) -> None:
    """`like` has been checked, unless it is `x` itself."""
    if not isinstance(x, Tensor):
        raise TypeError(f"`{argument}` must be a tensor")
    _refuse_forward_mode(x)
    if x.dtype != like.dtype or x.dtype not in (torch.complex64, torch.complex128):
        wanted = "complex64 or complex128" if x is like else like.dtype
        message = f"`{argument}` has dtype {x.dtype}, but must have {wanted}"
        raise TypeError(message.replace("torch.", ""))
    if x.device != like.device:
        raise ValueError(f"`{argument}` is on {x.device}, but must be on {like.device}")
    if x.shape != tuple(shape):
        raise ValueError(
            f"`{argument}` has shape {tuple(x.shape)}, but must have {tuple(shape)}"
            + " to go with the maps" * (x is not like)
        )


def _axes_before(x: Tensor, last: Sequence[int]) -> tuple[int, ...]:
    shape = x.shape if isinstance(x, Tensor) else ()
    return tuple(shape[: max(len(shape) - len(last), 0)])


class _Layer(torch.nn.Module):
    points: Tensor

    def __init__(
        self,
        points: Any,
        shape: Sequence[int],
        *,
        units: Units,
        field_of_view: FieldOfView = None,
        per_item: bool = False,
        tol: float | None = None,
        reproducible: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(points, torch.nn.Parameter):
            self.points = points
        elif isinstance(points, Tensor):
            self.register_buffer("points", points)
        else:
            # A copy, since a change through NumPy would go unseen.
            values = on_host("points", points, np.float64)
            self.register_buffer("points", torch.tensor(values))
        common = CommonArguments.of(
            (), shape, units, field_of_view, "cpu", None, reproducible
        )
        self.shape, self.per_item = common.shape, bool(per_item)
        metres = None if common.field_of_view is None else tuple(common.field_of_view)
        tol = None if tol is None else float(tol)
        self._settings = str(
            Settings(self.shape, units, metres, tol, common.reproducible)
        )
        self._frozen: tuple[Tensor, tuple[Any, ...], Tensor] | None = None

    def _geometry(self, points: Tensor | None) -> Geometry:
        points = self.points if points is None else points
        if not isinstance(points, Tensor) or points.is_complex():
            raise TypeError("`points` must be a real tensor")
        if points.dtype in (torch.float16, torch.bfloat16):
            raise TypeError(
                "`points` are in half precision, which is too coarse for them"
            )
        _refuse_forward_mode(points)
        rows = points if self.per_item else points.unsqueeze(0)
        if rows.ndim == 2 and len(self.shape) == 1:
            rows = rows.unsqueeze(2)
        if rows.ndim != 3 or rows.shape[2] != len(self.shape):
            raise ValueError(
                f"`points` has shape {tuple(points.shape)}, but must be "
                f"[{'batch, ' * self.per_item}samples, {len(self.shape)}]"
            )
        if rows.dtype != torch.float32:
            rows = rows.double()
        if torch.compiler.is_compiling():
            # Compiled code writes into its tensors again, so plans compare the values.
            return Geometry(rows, self._settings, False)
        return Geometry(self._frozen_copy(points, rows), self._settings, True)

    def _frozen_copy(self, points: Tensor, rows: Tensor) -> Tensor:
        """The same as last time for the same fixed points, which spares a GPU a wait.

        Learned ones are often changed through `.data`, which their version does not show.
        """
        last, self._frozen = self._frozen, None
        if points.requires_grad or points.is_inference():
            return rows.clone()
        state = points._version, points.data_ptr(), points.dtype, points.device
        is_same = last is not None and last[0] is points and last[1] == state
        # NumPy may share a tensor on the CPU, and change it without a new version.
        if last is None or not is_same or (points.is_cpu and not last[2].equal(rows)):
            with torch.inference_mode(False):
                last = points, state, rows.clone()
        self._frozen = last
        return last[2]

    def _check_items(self, argument: str, entries: int, geometry: Geometry) -> None:
        items = geometry.points.shape[0]
        if self.per_item and entries != items:
            raise ValueError(
                f"`{argument}` has a batch of {entries}, but `points` one of {items}"
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_frozen": None}


class Nufft(_Layer):
    """`larmor.Nufft`, from [..., *shape] to [..., samples].

    Give the points as a `torch.nn.Parameter` to learn them, or pass others to a call.
    With `per_item` they are [batch, samples, axes], and go with the data's first axis.
    The other arguments are as for `larmor.Nufft`.
    """

    def forward(self, x: Tensor, points: Tensor | None = None) -> Tensor:
        """The samples of images `x`, at `points` or at the module's own."""
        return self._transform("forward", "x", x, self._geometry(points))

    def adjoint(self, y: Tensor, points: Tensor | None = None) -> Tensor:
        """The images of samples `y`, with no weights and no scaling."""
        return self._transform("adjoint", "y", y, self._geometry(points))

    def _transform(
        self, direction: str, argument: str, x: Tensor, geometry: Geometry
    ) -> Tensor:
        entries, samples, _ = geometry.points.shape
        given, made = self.shape, (samples,)
        if direction == "adjoint":
            given, made = made, given
        leading = _axes_before(x, given)
        _check(argument, x, (*leading, *given), x)
        if self.per_item and not leading:
            raise ValueError(f"`{argument}` needs a first axis for the items")
        self._check_items(argument, leading[0] if leading else 1, geometry)
        coils = math.prod(leading[1:] if self.per_item else leading)
        result = geometry(direction, x.reshape(entries, coils, *given))
        return result.reshape(*leading, *made)


class Sense(_Layer):
    """From images to the samples of all coils: y[b, c] = F (maps[b, c] x[b]).

    Images are [batch, *shape], maps [batch, coils, *shape] and samples
    [batch, coils, samples]. The arguments are as for `Nufft`, and each call may be given
    `points` of its own. Neither new maps nor new points need a new plan.
    """

    def forward(self, x: Tensor, maps: Tensor, points: Tensor | None = None) -> Tensor:
        """A x."""
        geometry = self._checked(maps, points)
        _check("x", x, (maps.shape[0], *self.shape), maps)
        return geometry("forward", x, maps)

    def adjoint(self, y: Tensor, maps: Tensor, points: Tensor | None = None) -> Tensor:
        """Aᴴ y, with no weights and no scaling."""
        geometry = self._checked(maps, points)
        _check("y", y, (*maps.shape[:2], geometry.points.shape[1]), maps)
        return geometry("adjoint", y, maps)

    def normal(self, x: Tensor, maps: Tensor, points: Tensor | None = None) -> Tensor:
        """Aᴴ A x, by Toeplitz embedding if `tol` is 1e-4 or less."""
        geometry = self._checked(maps, points)
        _check("x", x, (maps.shape[0], *self.shape), maps)
        return geometry("normal", x, maps)

    def solve(
        self,
        y: Tensor,
        maps: Tensor,
        points: Tensor | None = None,
        *,
        prior: Tensor | None = None,
        lam: Tensor | float,
        iterations: int = 10,
    ) -> Tensor:
        """Minimises ‖A x - y‖² + lam ‖x - prior‖², by conjugate gradients from the prior.

        The gradients are those of the exact minimiser, and take one more such solve.

        Args:
            prior: By default zero.
            lam: A positive number, or a tensor of one or of one for each item. A is not
                scaled, so ‖A‖² is at least the number of samples.
        """
        geometry = self._checked(maps, points)
        _check("y", y, (*maps.shape[:2], geometry.points.shape[1]), maps)
        if isinstance(lam, Tensor) and lam.is_complex():
            raise TypeError("`lam` must be real")
        real = torch.float32 if y.dtype == torch.complex64 else torch.float64
        lam = torch.as_tensor(lam, dtype=real, device=y.device)
        _refuse_forward_mode(lam)
        if lam.numel() != 1 and lam.numel() != y.shape[0]:
            raise ValueError(f"`lam` must have 1 or {y.shape[0]} values")
        lam = lam.reshape(-1, *(1,) * len(self.shape))
        b = geometry("adjoint", y, maps)
        if prior is not None:
            _check("prior", prior, b.shape, maps)
            b, prior = b + lam * prior, prior.detach()
        return geometry.solve(
            b, prior, maps, lam, count("iterations", iterations), False
        )

    def _checked(self, maps: Tensor, points: Tensor | None) -> Geometry:
        leading = _axes_before(maps, self.shape)
        _check("maps", maps, (*leading, *self.shape), maps)
        if len(leading) != 2:
            raise ValueError(
                f"`maps` has shape {tuple(maps.shape)}, "
                f"but must have a batch and coils before {self.shape}"
            )
        geometry = self._geometry(points)
        self._check_items("maps", leading[0], geometry)
        return geometry
