"""The non-uniform FFT and MRI reconstruction, on CUDA, OpenCL and the CPU.

`read_scan` opens a file as the command `larmor` does. The other calls take NumPy,
PyTorch or CuPy arrays, and give the same kind back. `larmor.solve` has solvers,
`larmor.torch` layers with gradients, `larmor.finufft` FINUFFT's interface, and
`larmor.mrinufft` a backend for mri-nufft.
"""

from . import solve
from ._core import VERSION as __version__
from ._devices import DeviceInfo, devices
from ._mri import coil_maps, density
from ._operators import Nufft, Sense, StackedNufft, Type3
from ._reconstruction import PreparedReconstruction, prepare, reconstruct
from ._results import Note
from ._scan import Axis, Geometry, Scan, read_scan, twix_to_ismrmrd

__all__ = [
    "Axis",
    "DeviceInfo",
    "Geometry",
    "Note",
    "Nufft",
    "PreparedReconstruction",
    "Scan",
    "Sense",
    "StackedNufft",
    "Type3",
    "__version__",
    "coil_maps",
    "density",
    "devices",
    "prepare",
    "read_scan",
    "reconstruct",
    "solve",
    "twix_to_ismrmrd",
]
