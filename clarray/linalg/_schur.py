"""The Schur form. The device reduces to Hessenberg form and transforms back, and the host iterates in between."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.interop.host import run_on_host
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import views
from clarray._numpy.creation import ascontiguousarray
from clarray.backends import runtime
from clarray.backends.host import fallback
from clarray.backends.runtime import placements
from clarray.linalg._hessenberg import Reduction, balanced_and_reduced, beside, over_stack
from clarray.linalg._inputs import check_finite_values, lapack_type
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.linalg import qr_iteration
from clarray.ops.linalg.spectral import DoesNotFit

__all__ = ["schur"]

LEAST_ORDER = 128  # below it, launching the kernels takes longer than all of LAPACK's work

_REGIONS: dict[str, Callable[[Any], Any]] = {
    "lhp": lambda z: z.real < 0,
    "rhp": lambda z: z.real >= 0,
    "iuc": lambda z: abs(z) <= 1,
    "ouc": lambda z: abs(z) > 1,
}


def suits_the_device(a: ArrayLike) -> bool:
    """Whether these are square matrices, and large enough. The host's function answers for all else, errors too."""
    shape = views.shape(a)
    return len(shape) >= 2 and shape[-1] == shape[-2] >= LEAST_ORDER and 0 not in shape


def iterated(a: Array, name: str, scales: bool, with_vectors: bool) -> tuple[Reduction, list[HostArray]] | None:
    """The reduction of `a`, and what `qr_iteration.iterate` makes of it. None if the device cannot take a matrix."""
    if dtypes.is_double(a.dtype) and not placements.backend_of(node_of(a)).has_double:
        return None
    try:
        reduction = balanced_and_reduced(a, scales)
    except DoesNotFit:
        return None
    fallback.announce(f"the QR iteration of {name}")
    by_columns = runtime.fetch(node_of(ascontiguousarray(reduction.h.mT))).mT
    return reduction, over_stack(partial(qr_iteration.iterate, with_vectors=with_vectors), by_columns)


def schur(
    a: ArrayLike,
    output: str = "real",
    lwork: int | None = None,
    overwrite_a: bool = False,
    sort: str | Callable[..., Any] | None = None,
    check_finite: bool = True,
) -> tuple[Any, ...]:
    """The upper triangular T and unitary Z for which each matrix is `Z @ T @ Z.conj().T`. They are computed now.

    A real T has 2 by 2 blocks on its diagonal for conjugate eigenvalues, unless `output` is "complex". With `sort`, the
    eigenvalues that it picks come first, and their number is a third result. The QR iteration and the sorting are a
    host fallback, and so is all work on matrices of order below 128. `lwork` is not needed.
    """
    if output not in ("real", "complex", "r", "c"):
        raise ValueError("argument must be 'real', or 'complex'")
    if not (sort is None or callable(sort) or sort in _REGIONS):
        raise ValueError("'sort' parameter must either be 'None', or a callable, or one of ('lhp','rhp','iuc','ouc')")
    if suits_the_device(a) and (results := _schur_on_device(a, output[0] == "c", sort, check_finite)) is not None:
        return results
    return tuple(run_on_host(_schur_on_host, "scipy.linalg.schur", (a, output, sort, check_finite), {}))


def _schur_on_host(a: Any, output: str, sort: Any, check_finite: bool) -> tuple[Any, ...]:
    from scipy.linalg import schur

    def decompose(matrix: HostArray) -> tuple[Any, ...]:
        t, z, *count = schur(matrix, output, sort=sort, check_finite=check_finite)
        return t, z, *map(np.int64, count)

    if np.ndim(a) > 2 and np.size(a):  # older releases of SciPy take no stacks
        return tuple(over_stack(decompose, np.asarray(a)))
    return tuple(schur(a, output, sort=sort, check_finite=check_finite))


def _schur_on_device(a: ArrayLike, is_complex: bool, sort: Any, check_finite: bool) -> tuple[Any, ...] | None:
    node = node_of(a)
    if check_finite:
        check_finite_values(node)
    dtype = dtypes.checked(np.float64) if node.dtype.kind in "iu" else lapack_type(node)
    matrix = Array(graph.cast(node, np.result_type(dtype, np.complex64) if is_complex else dtype))
    if (found := iterated(matrix, "scipy.linalg.schur", scales=False, with_vectors=True)) is None:
        return None
    reduction, (values, t, z) = found
    counts: list[Any] = []
    if sort is not None:
        is_chosen = _chooser(sort, is_real=t.dtype.kind != "c")
        t, z, count = over_stack(partial(_sorted, is_chosen), t, z, values, runtime.fetch(node_of(reduction.scale)))
        counts = [beside(matrix, count) if count.ndim else int(count)]
    return beside(matrix, t) * reduction.scale[..., None], reduction.back(beside(matrix, z)), *counts


def _chooser(sort: Any, is_real: bool) -> Callable[[Any], Any]:
    """As in SciPy, a function for a real Schur form gets the real part and, if it takes two, the imaginary part."""
    if not callable(sort):
        return _REGIONS[sort]
    if not is_real:
        return lambda value: sort(complex(value))
    count = len(inspect.signature(sort).parameters)
    return lambda value: sort(*(float(value.real), float(value.imag))[:count])


def _sorted(
    is_chosen: Callable[[Any], Any], t: HostArray, z: HostArray, values: HostArray, scale: HostArray
) -> tuple[HostArray, ...]:
    def choices(values: HostArray) -> HostArray:
        chosen = np.array([bool(is_chosen(value)) for value in values * scale])
        if t.dtype.kind != "c":
            (firsts,) = np.nonzero(values.imag > 0)
            chosen[firsts] = chosen[firsts + 1] = chosen[firsts] | chosen[firsts + 1]
        return chosen

    values, t, z = qr_iteration.reorder(t, z, choices(values))
    count = np.count_nonzero(chosen := choices(values))
    if not chosen[:count].all():  # rounding has moved one across the border
        raise LinAlgError("Leading eigenvalues do not satisfy sort condition.")
    return t, z, np.array(count)
