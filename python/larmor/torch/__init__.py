"""PyTorch modules for the non-uniform FFT and SENSE, with gradients."""

from ._modules import Nufft, Sense
from ._plans import free_plans

__all__ = ["Nufft", "Sense", "free_plans"]
