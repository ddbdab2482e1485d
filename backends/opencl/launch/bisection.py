"""The values of real tridiagonal or upper bidiagonal matrices, without their vectors."""

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.launch.spectral_programs import build
from clarray.backends.opencl.memory.strided import Strided


def bisect_spectrum(device: Device, bands: Strided, is_hermitian: bool) -> Strided:
    """The values for a stack of `Condensed.bands`."""
    matrices, n = bands.shape[0], bands.shape[1] // 2
    values = device.empty((matrices, n), bands.dtype)
    size, each = min(device.traits.group_size, 32), 32 if device.traits.is_cpu else 1
    items = ceil_div(n, each)
    program = build(device, "bisect_spectrum", "bisect_spectrum", bands.dtype, size, EACH=each)
    sizes = integers(matrices, n, items, is_hermitian)
    device.launch(program, "bisection", ceil_div(matrices * items, size), (bands.block, values.block), sizes)
    return values
