"""Finding and naming devices."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from . import _core


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """A device. `name` is what the argument `device` takes. It may gain fields."""

    name: str
    model: str
    is_gpu: bool
    supports_f64: bool
    memory_bytes: int


@cache
def load_nvrtc() -> None:
    """pip puts NVRTC where the dynamic loader does not look."""
    with suppress(ImportError, RuntimeError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        load_nvidia_dynamic_lib("nvrtc")


def device_name(device: object) -> str:
    """From a name or a `torch.device`."""
    name = str(device)
    if name != "cpu":
        load_nvrtc()
    return name


def devices() -> list[DeviceInfo]:
    """Every device on this machine: the CPU, then CUDA, then OpenCL."""
    load_nvrtc()
    return [DeviceInfo(**fields) for fields in _core.devices()]
