"""The steps of `eig` and `schur` that the host's LAPACK takes, each for one NumPy matrix."""

import ctypes
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarray.ops.ir.dtypes import HostArray

_LAPACK_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_CACHE_LINE = 64


def balance(a: HostArray, scales: bool) -> tuple[HostArray, HostArray, HostArray]:
    """B, d and p, such that `(d[:, None] * X)[p]` are A's eigenvectors if X are B's.

    B's rows and columns are ordered to be as nearly triangular as they can, and scaled by powers of two to like norms.
    """
    from scipy.linalg import get_lapack_funcs

    balanced, first, last, notes, _ = get_lapack_funcs("gebal", (a,))(a, scale=scales, permute=True)
    factors, rows = np.ones_like(notes), np.arange(len(a))
    factors[first : last + 1] = notes[first : last + 1]
    for row in (*reversed(range(first)), *range(last + 1, len(a))):
        other = int(notes[row]) - 1
        rows[row], rows[other] = rows[other], rows[row]
    return balanced, factors, rows


def iterate(h: HostArray, with_vectors: bool) -> tuple[HostArray, ...]:
    """The complex eigenvalues of a Hessenberg matrix and, if asked, the T and Z of H = Z T Z^H.

    A real T has a block [[a, b], [c, a]] with b c < 0 on its diagonal for each pair of conjugate eigenvalues.
    The one with the positive imaginary part comes first.
    """
    n, dtype = len(h), h.dtype
    # The iteration walks along rows. If columns lay a power of two apart, a row would fill one set of the cache.
    in_line = _CACHE_LINE // dtype.itemsize
    height = (-(-n // in_line) | 1) * in_line
    t, z = (np.zeros((height, columns), dtype, order="F")[:n] for columns in (n, n if with_vectors else 1))
    t[...] = h
    parts = [np.empty(n, dtype) for _ in range(1 if dtype.kind == "c" else 2)]
    job = (b"S", b"I") if with_vectors else (b"E", b"N")
    arguments: list[Any] = [*job, n, 1, n, t, height, *parts, z, height]
    work = np.empty(1, dtype)
    _call_lapack("hseqr", dtype.char, *arguments, work, -1)  # this asks how much room is best
    work = np.empty(max(int(work[0].real), 11 * n), dtype)
    if _call_lapack("hseqr", dtype.char, *arguments, work, len(work)):
        raise LinAlgError("Eigenvalues did not converge")
    values = parts[0] if dtype.kind == "c" else parts[0] + 1j * parts[1]
    return (values, t, z) if with_vectors else (values,)


def reorder(t: HostArray, z: HostArray, is_chosen: HostArray) -> tuple[HostArray, ...]:
    """The results of `iterate` with the chosen eigenvalues first. A conjugate pair goes if either is chosen."""
    from scipy.linalg import get_lapack_funcs

    t, z, *parts, _, _, _, info = get_lapack_funcs("trsen", (t,))(is_chosen, t, z, job="N")
    if info:
        raise LinAlgError("Eigenvalues could not be separated for reordering.")
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1], t, z


def _call_lapack(name: str, typecode: str, *arguments: bytes | int | HostArray) -> int:
    """Call a routine that SciPy offers only to Cython, and return its last argument, `info`."""
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__[_LAPACK_PREFIXES[typecode] + name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    opener = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = opener(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule))
    routine, info = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(arguments) + 1))(address), _by_reference(0)
    routine(*map(_by_reference, arguments), info)
    return int(info[0])


def _by_reference(argument: bytes | int | HostArray) -> Any:
    if isinstance(argument, int):  # with a high half, for a SciPy whose LAPACK reads and writes 64 bits
        return (ctypes.c_int32 * 2)(argument, -(argument < 0))
    return argument if isinstance(argument, bytes) else argument.ctypes.data
