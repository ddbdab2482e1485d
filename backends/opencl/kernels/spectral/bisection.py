"""The values of real tridiagonal or upper bidiagonal matrices, without their vectors."""

from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided

_TEAM_BITS = 3
_FEW_VALUES = 64  # for a compute unit: a GPU then has work-items to spare, and gives each value a team


def bisect_spectrum(device: Device, bands: Strided, is_hermitian: bool) -> Strided:
    """The values for a stack of `Banded.bands`."""
    matrices, n, traits = bands.shape[0], bands.shape[1] // 2, device.traits
    values = device.empty((matrices, n), bands.dtype)
    size, each = min(traits.group_size, 32), 32 if traits.is_cpu else 1
    has_teams = size >= 1 << _TEAM_BITS and values.size <= _FEW_VALUES * traits.compute_units
    team, bits = (1 << _TEAM_BITS, _TEAM_BITS) if has_teams else (1, 1)
    program = build(device, ("bisect_spectrum",), "bisect_spectrum", bands.dtype, size, EACH=each, STEP_BITS=bits)
    teams = ceil_div(n, each)
    groups = ceil_div(matrices * teams * team, size)
    at_once = watchdog.groups_at_once(traits, groups, 2000 * values.size * n)
    sizes = integers(matrices, n, teams, is_hermitian)
    device.launch(program, "bisection", groups, (bands.block, values.block), sizes, at_once=at_once)
    return values
