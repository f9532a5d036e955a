"""Trains a small unrolled network (MoDL: Aggarwal, Mani and Jacob, 2019) on simulated scans.

Every slice has spokes and coil maps of its own. Run it with `python examples/unrolled.py`.
"""

import math

import larmor.torch
import torch
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH, COILS = 4, 4


def simulate(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Images of a few discs, their coil maps, and a fifth of the spokes that they need."""
    line = torch.linspace(-1, 1, size)
    pixels = torch.complex(*torch.meshgrid(line, line, indexing="ij"))
    centres = 0.4 * torch.randn(BATCH, 5, 1, 1, dtype=torch.complex64)
    discs = (pixels - centres).abs() < 0.1 + 0.4 * torch.rand(BATCH, 5, 1, 1)
    images = (discs * torch.rand(BATCH, 5, 1, 1)).sum(1) + 0j

    coils = torch.exp(2j * math.pi * torch.rand(BATCH, COILS, 1, 1))
    maps = torch.exp((-0.5 + 0.5j) * (pixels - coils).abs() ** 2)

    spokes = round(size * math.pi / 10)
    angles = math.pi * (torch.arange(spokes) + torch.rand(BATCH, 1)) / spokes
    k = torch.exp(1j * angles)[..., None] * torch.linspace(-0.5, 0.5, 2 * size)
    points = torch.view_as_real(k).reshape(BATCH, -1, 2)
    return images.to(DEVICE), maps.to(DEVICE), points.to(DEVICE)


class Unrolled(nn.Module):
    """Denoises, and then fits the samples while staying near that, several times over."""

    def __init__(self) -> None:
        super().__init__()
        self.denoiser = nn.Sequential(
            nn.Conv2d(2, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 2, 3, padding=1),
        )
        self.log_lam = nn.Parameter(torch.tensor(-1.0))

    def forward(self, sense: larmor.torch.Sense, y: Tensor, maps: Tensor) -> Tensor:
        # The transform is not scaled, so lam grows with the number of samples.
        lam = self.log_lam.exp() * y.shape[-1]
        x = sense.solve(y, maps, lam=lam)
        for _ in range(3):
            change = self.denoiser(torch.stack([x.real, x.imag], 1))
            prior = x + torch.complex(change[:, 0], change[:, 1])
            x = sense.solve(y, maps, prior=prior, lam=lam)
        return x


def error(network: Unrolled, images: Tensor, maps: Tensor, points: Tensor) -> Tensor:
    shape = images.shape[1:]
    sense = larmor.torch.Sense(points, shape, units="cycles-per-pixel", per_item=True)
    y = sense(images, maps)
    y += 0.02 * shape[0] * torch.randn_like(y)
    difference = network(sense, y, maps) - images
    return (difference.abs().square().sum() / images.abs().square().sum()).sqrt()


def train(size: int = 64, steps: int = 300) -> tuple[float, float]:
    """The error on scans that it never trains on, before and after."""
    torch.manual_seed(0)
    network, unseen = Unrolled().to(DEVICE), simulate(size)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    before = error(network, *unseen).item()
    for _ in range(steps):
        optimiser.zero_grad()
        error(network, *simulate(size)).backward()
        optimiser.step()
    return before, error(network, *unseen).item()


if __name__ == "__main__":
    print("The error fell from {:.3f} to {:.3f}.".format(*train()))
