"""Comparing whole arrays, and questions about values."""

from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import ufuncs
from clarray._numpy.conversions import as_result, from_parts, operand
from clarray._numpy.creation import array, asarray, zeros_like
from clarray._numpy.elementwise import where
from clarray.ops.ir.dtypes import BOOL, UnsupportedTypeError

__all__ = [
    "allclose", "array_equal", "array_equiv", "asarray_chkfinite", "fix", "isclose", "iscomplex", "iscomplexobj",
    "isneginf", "isposinf", "isreal", "isrealobj", "nan_to_num", "real_if_close",
]  # fmt: skip


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Array:
    """For each pair, whether `abs(a - b) <= atol + rtol * abs(b)`."""
    x, y, relative, absolute = map(operand, (a, b, rtol, atol))
    if isinstance(y, Array):
        y = y.astype(np.result_type(y.dtype, 1.0), copy=False)
    elif isinstance(y, int):
        y = float(y)
    is_near = ufuncs.less_equal(abs(x - y), absolute + relative * abs(y)) & ufuncs.isfinite(y)
    result = is_near | ufuncs.equal(x, y)
    return result | (ufuncs.isnan(x) & ufuncs.isnan(y)) if equal_nan else result


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every pair.

    The answer is a Python bool, so the call waits for the device.
    """
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def _arrays_or_none(*values: ArrayLike) -> list[Array] | None:
    try:
        return [asarray(value) for value in values]
    except (TypeError, ValueError) as error:  # a ragged list, a string or None equals no array
        if isinstance(error, UnsupportedTypeError) and not any(isinstance(each, str | None) for each in values):
            raise
        return None


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether both have one shape and the same values.

    The answer is a Python bool, so the call waits for the device.
    """
    if (pair := _arrays_or_none(a1, a2)) is None:
        return not isinstance(a1, Array) and not isinstance(a2, Array) and np.array_equal(a1, a2, equal_nan)  # type: ignore[arg-type]
    x, y = pair
    if x.shape != y.shape:
        return False
    return bool(((x == y) | (ufuncs.isnan(x) & ufuncs.isnan(y)) if equal_nan else x == y).all())


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Whether both have the same values once they are broadcast together.

    The answer is a Python bool, so the call waits for the device.
    """
    if (pair := _arrays_or_none(a1, a2)) is None:
        return not isinstance(a1, Array) and not isinstance(a2, Array) and np.array_equiv(a1, a2)  # type: ignore[arg-type]
    x, y = pair
    fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False))
    return fits and bool((x == y).all())


def iscomplexobj(x: Any) -> bool:
    """Whether the type is complex, whatever the values are."""
    if isinstance(x, list | tuple):
        return any(map(iscomplexobj, x))
    return x.dtype.kind == "c" if isinstance(x, Array) else bool(np.iscomplexobj(x))


def isrealobj(x: Any) -> bool:
    """Whether the type is not complex, whatever the values are."""
    return not iscomplexobj(x)


def iscomplex(x: ArrayLike) -> Array:
    """For each element, whether its imaginary part differs from zero."""
    x = asarray(x)
    return x.imag != 0 if x.dtype.kind == "c" else as_result(zeros_like(x, BOOL))


def isreal(x: ArrayLike) -> Array:
    """For each element, whether its imaginary part is zero."""
    return ~iscomplex(x)


def _is_infinity(x: ArrayLike, infinity: float, out: Any, name: str) -> Array:
    if (x := asarray(x)).dtype.kind == "c":
        raise TypeError(f"This operation is not supported for {x.dtype} values because it would be ambiguous.")
    return deliver(node_of(x == infinity if x.dtype.kind == "f" else zeros_like(x, BOOL)), out, name)


def isposinf(x: ArrayLike, out: Any = None) -> Array:
    """For each element, whether it equals `inf`."""
    return _is_infinity(x, np.inf, out, "isposinf")


def isneginf(x: ArrayLike, out: Any = None) -> Array:
    """For each element, whether it equals `-inf`."""
    return _is_infinity(x, -np.inf, out, "isneginf")


def fix(x: ArrayLike, out: Any = None) -> Array:
    """Each element with its fraction cut off, as by `trunc`."""
    return ufuncs.trunc(x, out=out)


def nan_to_num(
    x: ArrayLike, copy: bool | None = True, nan: ArrayLike = 0.0, posinf: ArrayLike = None, neginf: ArrayLike = None
) -> Array:
    """The array with finite numbers in place of NaN and the infinities."""
    x = array(x, copy=copy)
    if x.dtype.kind not in "fc":
        return x if x.shape else as_result(x)
    limits = np.finfo(x.dtype)
    largest, least = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf

    def replaced(part: Array) -> Array:
        for_nan, above, below = (asarray(each, limits.dtype) for each in (nan, largest, least))
        return where(ufuncs.isnan(part), for_nan, where(part == np.inf, above, where(part == -np.inf, below, part)))

    x[...] = from_parts(replaced(x.real), replaced(x.imag)) if x.dtype.kind == "c" else replaced(x)
    return x if x.shape else as_result(x)


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    """The real part if every imaginary part is below `tol` rounding errors, and else the array itself.

    For complex input the values decide the type, so the call waits for the device.
    """
    if (a := asarray(a)).dtype.kind != "c":
        return a
    bound = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if (abs(a.imag) < bound).all() else a


def asarray_chkfinite(a: ArrayLike, dtype: Any = None, order: str | None = None) -> Array:
    """`asarray`, but a NaN or an infinity is a `ValueError`.

    The check waits for the device.
    """
    if (a := asarray(a, dtype, order)).dtype.kind in "fc" and not ufuncs.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a
