"""Each library's MRI layers, as its users would write them for speed."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]
TOLERANCE = 1e-4


@dataclass
class Layers:
    """At one step's points and maps. All are unscaled."""

    forward: Map
    adjoint: Map
    solve: Callable[[Tensor, Tensor, Tensor, int], Tensor]
    """From the samples, the prior, lam and the iterations."""


Library = Callable[[Tensor, Tensor], Layers]
"""From [batch, samples, 2] points in radians, and [batch, coils, *shape] maps."""


def conjugate_gradients(normal: Map, b: Tensor, lam: Tensor, iterations: int) -> Tensor:
    def dot(u: Tensor, v: Tensor) -> Tensor:
        return torch.linalg.vecdot(u.flatten(1), v.flatten(1)).real[:, None, None]

    x, direction, squares = torch.zeros_like(b), b, dot(b, b)
    for _ in range(iterations):
        product = normal(direction) + lam * direction
        length = squares / dot(direction, product)
        x, b = x + length * direction, b - length * product
        earlier, squares = squares, dot(b, b)
        direction = b + squares / earlier * direction
    return x


class Solve(torch.autograd.Function):
    """The peers have no solver with implicit gradients, so they get this one."""

    @staticmethod
    def forward(
        ctx: Any, b: Tensor, lam: Tensor, start: Tensor, normal: Map, iterations: int
    ) -> Tensor:
        residual = b - normal(start) - lam * start
        x = start + conjugate_gradients(normal, residual, lam, iterations)
        ctx.save_for_backward(x, lam)
        ctx.normal, ctx.iterations = normal, iterations
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, lam = ctx.saved_tensors
        of_b = conjugate_gradients(ctx.normal, gradient, lam, ctx.iterations)
        return of_b, -(x.conj() * of_b).real.sum(), None, None, None


class Linear(torch.autograd.Function):
    """mri-nufft's own does the same, but cannot be imported without DeepInverse."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, apply: Map, adjoint: Map) -> Tensor:
        ctx.adjoint = adjoint
        return apply(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.adjoint(gradient.resolve_conj()), None, None


def with_solver(forward: Map, adjoint: Map, normal: Map) -> Layers:
    def solve(y: Tensor, prior: Tensor, lam: Tensor, iterations: int) -> Tensor:
        return Solve.apply(
            adjoint(y) + lam * prior, lam, prior.detach(), normal, iterations
        )

    return Layers(forward, adjoint, solve)


def ours(shape: tuple[int, int]) -> Library:
    import larmor.torch

    def layers(points: Tensor, maps: Tensor) -> Layers:
        sense = larmor.torch.Sense(
            points, shape, units="radians", per_item=True, tol=TOLERANCE
        )
        return Layers(
            lambda x: sense(x, maps),
            lambda y: sense.adjoint(y, maps),
            lambda y, x, lam, n: sense.solve(y, maps, prior=x, lam=lam, iterations=n),
        )

    return layers


def torchkbnufft(shape: tuple[int, int], oversampling: float) -> Library:
    """With its Toeplitz embedding."""
    import torchkbnufft as tkbn

    grid = tuple(round(oversampling * length) for length in shape)
    forward = tkbn.KbNufft(shape, grid).cuda()
    adjoint, toeplitz = tkbn.KbNufftAdjoint(shape, grid).cuda(), tkbn.ToepNufft()

    def layers(points: Tensor, maps: Tensor) -> Layers:
        omega = points.mT.contiguous()
        kernels: list[Tensor] = []

        def normal(x: Tensor) -> Tensor:
            if not kernels:
                kernels.append(tkbn.calc_toeplitz_kernel(omega, shape, grid_size=grid))
            return toeplitz(x[:, None], kernels[0], smaps=maps)[:, 0]

        return with_solver(
            lambda x: forward(x[:, None], omega, smaps=maps),
            lambda y: adjoint(y, omega, smaps=maps)[:, 0],
            normal,
        )

    return layers


def mri_nufft(
    shape: tuple[int, int], coils_at_once: int, oversampling: float
) -> Library:
    """With an operator for each item, which is planned once and then moved."""
    import cupy
    import mrinufft

    warnings.simplefilter("ignore")
    operators: list[Any] = []

    def layers(points: Tensor, maps: Tensor) -> Layers:
        for item, (own_points, own_maps) in enumerate(zip(points, maps, strict=True)):
            k, smaps = (
                cupy.asfortranarray(cupy.asarray(own_points)),
                cupy.asarray(own_maps),
            )
            if item == len(operators):
                made = mrinufft.get_operator("cufinufft")(
                    k,
                    shape,
                    n_coils=len(smaps),
                    smaps=smaps,
                    smaps_cached=True,
                    n_trans=coils_at_once,
                    eps=TOLERANCE,
                    upsampfac=oversampling,
                )
                operators.append(made)
            operators[item].update_samples(k, unsafe=True)
            operators[item].smaps = smaps
        scale = float(operators[0].norm_factor)

        def forward(x: Tensor) -> Tensor:
            each = (one.op(own[None, None]) for one, own in zip(operators, x))
            return scale * torch.cat(list(each))

        def adjoint(y: Tensor) -> Tensor:
            each = (one.adj_op(own[None]) for one, own in zip(operators, y))
            return scale * torch.cat(list(each))[:, 0]

        return with_solver(
            lambda x: Linear.apply(x, forward, adjoint),
            lambda y: Linear.apply(y, adjoint, forward),
            lambda x: adjoint(forward(x)),
        )

    return layers
