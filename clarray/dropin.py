"""NumPy's routines with NumPy arrays in and out, computed on the device."""

import functools
import inspect
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from clarray import _patching, linalg
from clarray._core import control
from clarray._core.array import Array
from clarray._numpy import contractions, creation, einstein, products
from clarray.accel import costs
from clarray.linalg._precision import standard_rtol
from clarray.ops.ir import dtypes

__all__ = [
    "cho_factor", "cho_solve", "cholesky", "cond", "det", "dot", "eigh", "eigvalsh", "einsum", "inv", "lstsq",
    "lu_factor", "lu_solve", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm", "patch",
    "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve",
    "vector_norm",
]  # fmt: skip

_NARROWED = {dtypes.FLOAT64: dtypes.FLOAT32, dtypes.COMPLEX128: dtypes.COMPLEX64}


def __dir__() -> list[str]:
    return __all__


def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Any = None,
    *,
    casting: Any = "same_kind",
    order: Any = "K",
    dtype: DTypeLike | None = None,
    subok: bool = True,
    axes: Any = None,
) -> Any:
    """`numpy.matmul`."""
    product = products.matmul(x1, x2, dtype=dtype, casting=casting, axes=axes)
    if out is not None:
        (out,) = out if isinstance(out, tuple) else (out,)
        if out.shape != product.shape:
            raise ValueError(f"matmul: out has shape {out.shape}, but the result has shape {product.shape}")
        np.copyto(out, control.asnumpy(product), casting)
        return out
    result = np.asarray(control.asnumpy(product), order=order)
    return _wrapped(result, (x1, x2)) if subok and result.ndim else result[()]


def solve(a: ArrayLike, b: ArrayLike) -> Any:
    """`numpy.linalg.solve`."""
    return _wrapped(control.asnumpy(_solve(a, b)), (b,))


def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Any:
    """`numpy.dot`."""
    return _exactly_into(out, products.dot(a, b), (a, b))


def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    """`numpy.linalg.multi_dot`."""
    return _exactly_into(out, linalg.multi_dot(arrays), tuple(arrays))


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Any:
    """`numpy.tensordot`."""
    return control.asnumpy(contractions.tensordot(a, b, axes))


def einsum(*operands: Any, out: Any = None, **options: Any) -> Any:
    """`numpy.einsum`. The result is never a view."""
    if out is None:
        result = _on_host(einstein.einsum(*operands, **options))
        return np.asfortranarray(result) if options.get("order") == "F" and result.ndim else result
    out[...] = control.asnumpy(einstein.einsum(*operands, out=creation.empty(out.shape, out.dtype), **options))
    return out


def _in_double(
    routine: Callable[..., Any], operands: int = 1, when: Callable[[dict[str, Any]], bool] = bool
) -> Callable[..., Any]:
    """Like NumPy, work single precision in double and round the results. The first arguments are the `operands`."""
    signature = inspect.signature(routine)
    names = list(signature.parameters)[:operands]

    @functools.wraps(routine)
    def widened(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        given.update({name: creation.asarray(given[name]) for name in names})
        if not all(given[name].dtype in _NARROWED.values() for name in names) or not when(given):
            return routine(*call.args, **call.kwargs)
        matrix = given[names[0]]
        if "rtol" in given and matrix.ndim > 1 and all(given.get(name) is None for name in ("rtol", "tol", "rcond")):
            given["rtol"] = standard_rtol(matrix)  # this default follows the type that was given
        given.update({name: given[name].astype(np.result_type(given[name].dtype, np.float64)) for name in names})
        return _each_array(routine(*call.args, **call.kwargs), _narrowed)

    return widened


def _narrowed(array: Array) -> Array:
    return array.astype(_NARROWED.get(array.dtype, array.dtype), copy=False)


def _is_smallest_value(arguments: dict[str, Any]) -> bool:
    """Single precision gives the other norms to its last few bits."""
    return bool(arguments["ord"] == -2)


def _is_inverse(arguments: dict[str, Any]) -> bool:
    return operator.index(arguments["n"]) < 0


def _with_numpy_results(routine: Callable[..., Any], keeps_subclass: bool = True) -> Callable[..., Any]:
    @functools.wraps(routine, assigned=("__name__", "__qualname__", "__doc__"))
    def through_device(*args: Any, **kwargs: Any) -> Any:
        return _on_host(routine(*args, **kwargs), args[:1] if keeps_subclass else ())

    return through_device


# These take and give clarray's arrays.
_IN_NUMPYS_PRECISION = {
    "cholesky": _in_double(linalg.cholesky),
    "cond": _in_double(linalg.cond),
    "det": _in_double(linalg.det),
    "eigh": _in_double(linalg.eigh),
    "eigvalsh": _in_double(linalg.eigvalsh),
    "inv": _in_double(linalg.inv),
    "lstsq": _in_double(linalg.lstsq, operands=2),
    "matrix_norm": _in_double(linalg.matrix_norm, when=_is_smallest_value),
    "matrix_power": _in_double(linalg.matrix_power, when=_is_inverse),
    "matrix_rank": _in_double(linalg.matrix_rank),
    "norm": _in_double(linalg.norm, when=_is_smallest_value),
    "pinv": _in_double(linalg.pinv),
    "qr": _in_double(linalg.qr),
    "slogdet": _in_double(linalg.slogdet),
    "solve": _in_double(linalg.solve, operands=2),
    "svd": _in_double(linalg.svd),
    "svdvals": _in_double(linalg.svdvals),
    "tensorinv": _in_double(linalg.tensorinv),
    "tensorsolve": _in_double(linalg.tensorsolve, operands=2),
}
_solve = _IN_NUMPYS_PRECISION["solve"]
cholesky = _with_numpy_results(_IN_NUMPYS_PRECISION["cholesky"])
cond = _with_numpy_results(_IN_NUMPYS_PRECISION["cond"])
det = _with_numpy_results(_IN_NUMPYS_PRECISION["det"])
eigh = _with_numpy_results(_IN_NUMPYS_PRECISION["eigh"])
eigvalsh = _with_numpy_results(_IN_NUMPYS_PRECISION["eigvalsh"])
inv = _with_numpy_results(_IN_NUMPYS_PRECISION["inv"])
lstsq = _with_numpy_results(_IN_NUMPYS_PRECISION["lstsq"], keeps_subclass=False)
matrix_norm = _with_numpy_results(_IN_NUMPYS_PRECISION["matrix_norm"], keeps_subclass=False)
matrix_power = _with_numpy_results(_IN_NUMPYS_PRECISION["matrix_power"])
matrix_rank = _with_numpy_results(_IN_NUMPYS_PRECISION["matrix_rank"])
norm = _with_numpy_results(_IN_NUMPYS_PRECISION["norm"], keeps_subclass=False)
pinv = _with_numpy_results(_IN_NUMPYS_PRECISION["pinv"])
qr = _with_numpy_results(_IN_NUMPYS_PRECISION["qr"])
slogdet = _with_numpy_results(_IN_NUMPYS_PRECISION["slogdet"])
svd = _with_numpy_results(_IN_NUMPYS_PRECISION["svd"])
svdvals = _with_numpy_results(_IN_NUMPYS_PRECISION["svdvals"])
tensorinv = _with_numpy_results(_IN_NUMPYS_PRECISION["tensorinv"], keeps_subclass=False)
tensorsolve = _with_numpy_results(_IN_NUMPYS_PRECISION["tensorsolve"], keeps_subclass=False)
vector_norm = _with_numpy_results(linalg.vector_norm, keeps_subclass=False)
cho_factor = _with_numpy_results(linalg.cho_factor, keeps_subclass=False)
cho_solve = _with_numpy_results(linalg.cho_solve, keeps_subclass=False)
lu_factor = _with_numpy_results(linalg.lu_factor, keeps_subclass=False)
lu_solve = _with_numpy_results(linalg.lu_solve, keeps_subclass=False)
solve_triangular = _with_numpy_results(linalg.solve_triangular, keeps_subclass=False)


def patch(min_flops: float | None = None) -> AbstractContextManager[None]:
    """A `with` block in which large calls of `numpy.dot`, `numpy.matmul` and `numpy.linalg` run on the device.

    Only calls that are likely to be faster there go, or with `min_flops` all of about that much work or more.
    The block acts on all threads. It cannot reach `@`, methods, or names imported from NumPy before it.
    """
    if min_flops is not None and not min_flops >= 0:
        raise ValueError(f"min_flops must not be negative, but it is {min_flops}")
    routines = {(np.linalg, name): globals()[name] for name in (*costs.FACTORISATIONS, *_patching.PRODUCTS)}
    return _patching.patched({(np, "dot"): dot, (np, "matmul"): matmul, **routines}, min_flops)


def _each_array(result: Any, convert: Callable[[Array], Any]) -> Any:
    """Convert an array, or those inside a plain or named tuple."""
    if isinstance(result, tuple):
        items = [_each_array(each, convert) for each in result]
        return type(result)(*items) if hasattr(result, "_fields") else tuple(items)
    return convert(result) if isinstance(result, Array) else result


def _on_host(result: Any, inputs: tuple[Any, ...] = ()) -> Any:
    """Arrays as NumPy's, and 0-d ones as its scalars."""
    if isinstance(result, tuple):
        control.evaluate([each for each in result if isinstance(each, Array)])

    def fetched(array: Array) -> Any:
        values = control.asnumpy(array)
        return _wrapped(values, inputs) if values.ndim == 2 else values[()]

    return _each_array(result, fetched)


def _exactly_into(out: Any, result: Array, inputs: tuple[Any, ...]) -> Any:
    if out is None:
        return _on_host(result, inputs)
    if not isinstance(out, np.ndarray):
        raise TypeError("'out' must be an array")
    if out.shape != result.shape or not dtypes.can_cast(result.dtype, out.dtype, "no") or not out.flags.c_contiguous:
        raise ValueError(f"out must be a C-contiguous array of shape {result.shape} and type {result.dtype}")
    out[...] = control.asnumpy(result)
    return out


def _wrapped(result: Any, inputs: tuple[Any, ...]) -> Any:
    """Keep an input's subclass, such as `numpy.matrix`, as NumPy does."""
    subclassed = [each for each in inputs if isinstance(each, np.ndarray) and type(each) is not np.ndarray]
    return subclassed[0].__array_wrap__(result, None, False) if subclassed else result
