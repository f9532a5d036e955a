"""The non-uniform FFT and MRI reconstruction, on CUDA, OpenCL and the CPU.

Calls take NumPy, PyTorch or CuPy arrays, and give the same kind back. `larmor.torch`
adds autograd, and `larmor.mrinufft` a backend for mri-nufft.
"""

from ._core import VERSION as __version__
from ._devices import DeviceInfo, devices
from ._mri import coil_maps, density, reconstruct
from ._operators import Nufft, Sense

__all__ = [
    "DeviceInfo",
    "Nufft",
    "Sense",
    "__version__",
    "coil_maps",
    "density",
    "devices",
    "reconstruct",
]
