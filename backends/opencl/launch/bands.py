"""The spectrum of a real tridiagonal or upper bidiagonal matrix.

Values alone come from bisection. Vectors come from divide and conquer: cut the matrix in two, solve the
halves, and multiply their vectors by those of a `Merge`. The host's LAPACK solves the smallest pieces.
"""

import math

import numpy as np

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.gemm import multiply
from clarray.backends.opencl.launch.maps import copy
from clarray.backends.opencl.launch.secular import Merge, download
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.launch.spectral_programs import build
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.dtypes import DType, HostArray

_LARGEST_PIECE = 64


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


def tridiagonal_eigh(device: Device, dtype: DType, d: HostArray, e: HostArray) -> tuple[HostArray, list[Strided]]:
    """Rising eigenvalues, and their vectors."""
    if len(d) <= _LARGEST_PIECE:
        values, vectors = np.linalg.eigh(np.diag(d) + np.diag(e, -1))
        return values, [device.upload(vectors, dtype)]
    k = len(d) // 2
    link, d = float(e[k - 1]), d.copy()
    d[k - 1 : k + 1] -= abs(link)
    upper_values, (upper,) = tridiagonal_eigh(device, dtype, d[:k], e[: k - 1])
    lower_values, (lower,) = tridiagonal_eigh(device, dtype, d[k:], e[k:])
    root = math.sqrt(abs(link))
    z = _joining_row(device, upper, root, lower, math.copysign(root, link))
    merge = Merge(device, dtype, np.concatenate([upper_values, lower_values]), z)
    return merge.values, [_combine(device, upper, lower, merge.vectors())]


def bidiagonal_svd(device: Device, dtype: DType, d: HostArray, e: HostArray) -> tuple[HostArray, list[Strided]]:
    """Falling singular values, then U and V. If e is as long as d, the matrix has one more column than rows."""
    n = len(d)
    if n <= _LARGEST_PIECE:
        matrix = np.diag(e, 1)[:n]
        np.fill_diagonal(matrix, d)
        u, values, vh = np.linalg.svd(matrix)
        return values, [device.upload(u, dtype), device.upload(vh.T, dtype)]
    k = n // 2
    upper_values, upper = bidiagonal_svd(device, dtype, d[:k], e[:k])
    lower_values, lower = bidiagonal_svd(device, dtype, d[k + 1 :], e[k + 1 :])
    z = _joining_row(device, upper[1], d[k], lower[1], e[k])
    merge = Merge(device, dtype, np.concatenate([upper_values, [0], lower_values]), z, row=k)
    return merge.values, [_combine(device, upper.pop(0), lower.pop(0), merge.vectors(left)) for left in (True, False)]


def _joining_row(device: Device, upper: Strided, above: float, lower: Strided, below: float) -> HostArray:
    return np.concatenate([above * download(device, upper.at(-1)), below * download(device, lower.at(0))])


def _combine(device: Device, upper: Strided, lower: Strided, merged: Strided) -> Strided:
    """The block diagonal of `upper`, perhaps a one, and `lower`, times `merged`."""
    result = device.empty(merged.shape, merged.dtype)
    top, bottom = slice(upper.shape[0]), slice(-lower.shape[0], None)
    multiply(device, result.at(top), upper, merged.at(top))
    multiply(device, result.at(bottom), lower, merged.at(bottom))
    if upper.shape[0] + lower.shape[0] < merged.shape[0]:
        copy(device, result.at(top.stop), merged.at(top.stop))
    return result
