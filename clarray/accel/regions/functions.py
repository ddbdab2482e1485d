"""The functions of NumPy that a region may call. They are known by value, under whatever name the script has them."""

import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Function(NamedTuple):
    call: Callable[..., Any]
    name: str
    path: str  # of its counterpart: in the package, or with a leading dot on the first argument. "" for an operator
    ufunc: np.ufunc | None = None  # if it works element by element


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These read no elements of their first argument, so NumPy's own serve for arrays whose values are on the device.
LAYOUT_ONLY = _names("""
    array_split broadcast_to diagonal expand_dims flip fliplr flipud hsplit iscomplexobj isrealobj matrix_transpose
    moveaxis ndim rot90 shape size split squeeze swapaxes transpose vsplit
""")
# These stay with NumPy even in a region. The device's eigenvectors have other signs, its sorts break ties in another
# way, and its ranges may differ in the last bit, which would move a point across a boundary.
ON_HOST = _names(
    "arange argpartition argsort eig eigh eigvals fftfreq geomspace linspace logspace partition rfftfreq svd"
)
# These only move, choose or compare values, and never warn.
SILENT = _names("""
    absolute all amax amin any append argmax argmin argwhere block ceil column_stack concatenate conj conjugate copy
    copysign count_nonzero diag diag_indices dstack empty empty_like eye fftshift flatnonzero flatten floor fmax fmin
    getitem hstack identity ifftshift imag max maximum meshgrid min minimum negative nonzero ones ones_like positive
    ravel real repeat reshape rint roll sort stack take take_along_axis tile tri tril triu trunc unique vstack zeros
    zeros_like
""")
CASTS = _names("array asanyarray asarray ascontiguousarray asfortranarray astype")
# An infinity or a NaN anywhere in an operand of these gives one in the result.
PROPAGATING = _names("""
    absolute add array astype column_stack concatenate conj conjugate copy cos cumsum dot fft fft2 fftn fftshift flatten
    hstack ifft ifft2 ifftn ifftshift log log10 log1p log2 matmul mean multiply negative outer positive ravel rfft rfft2
    rfftn roll sin sqrt square stack std subtract sum var vdot vstack
""")

_OF_NUMPY = _names("""
    all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere around array array_equal
    array_split asanyarray asarray ascontiguousarray asfortranarray astype atleast_1d atleast_2d atleast_3d average
    bincount block broadcast_to clip column_stack concatenate convolve copy corrcoef correlate count_nonzero cov cross
    cumprod cumsum diag diag_indices diagonal diff digitize dot dstack einsum empty empty_like expand_dims eye
    flatnonzero flip fliplr flipud full full_like geomspace gradient histogram hsplit hstack identity imag indices inner
    interp isclose iscomplexobj isin isrealobj kron linspace logspace matrix_transpose max mean median meshgrid min
    moveaxis nan_to_num nanmax nanmean nanmedian nanmin nanpercentile nanquantile nanstd nansum nanvar ndim nonzero ones
    ones_like outer pad partition percentile polyval prod ptp quantile ravel real repeat reshape roll rot90 round
    searchsorted shape sinc size sort split squeeze stack std sum swapaxes take take_along_axis tensordot tile trace
    transpose trapezoid tri tril tril_indices triu triu_indices unique var vdot vsplit vstack where zeros zeros_like
""")
_OF_LINALG = _names("""
    cholesky cond det eig eigh eigvals eigvalsh inv lstsq matrix_norm matrix_power matrix_rank multi_dot norm pinv qr
    slogdet solve svd svdvals vector_norm
""")
_OF_SCIPY_SPECIAL = ("erf", "erfc", "expit")
_METHODS = _names("""
    all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal dot flatten max mean min
    nonzero prod ravel repeat reshape round searchsorted squeeze std sum swapaxes take trace transpose var
""")
# Their warnings do not show in their results.
_UNCHECKABLE = ("divmod", "frexp", "isnat", "ldexp", "modf", "nextafter", "spacing")


def _of_module(module: Any, names: Any, prefix: str = "") -> list[Function]:
    return [Function(getattr(module, name), name, prefix + name) for name in names]


def _of_ufunc(ufunc: np.ufunc, prefix: str = "") -> Function:
    return Function(ufunc, ufunc.__name__, prefix + ufunc.__name__, None if ufunc.signature else ufunc)


_UFUNCS = [each for each in vars(np).values() if type(each) is np.ufunc and each.__name__ not in _UNCHECKABLE]
_BY_ID = {
    id(each.call): each
    for each in (
        *_of_module(np, _OF_NUMPY),
        *_of_module(np.linalg, _OF_LINALG, "linalg."),
        *_of_module(np.fft, [name for name in np.fft.__all__ if "fft" in name], "fft."),
        *map(_of_ufunc, _UFUNCS),
    )
}
METHODS = {name: Function(getattr(np.ndarray, name), name, f".{name}") for name in _METHODS}
GETITEM = Function(operator.getitem, "getitem", "")
_UFUNC_OF: dict[Any, str] = {
    operator.add: "add", operator.sub: "subtract", operator.mul: "multiply", operator.truediv: "divide",
    operator.floordiv: "floor_divide", operator.mod: "remainder", operator.pow: "power", operator.matmul: "matmul",
    operator.and_: "bitwise_and", operator.or_: "bitwise_or", operator.xor: "bitwise_xor",
    operator.lshift: "left_shift", operator.rshift: "right_shift", operator.lt: "less", operator.le: "less_equal",
    operator.gt: "greater", operator.ge: "greater_equal", operator.eq: "equal", operator.ne: "not_equal",
    operator.neg: "negative", operator.pos: "positive", operator.invert: "invert", operator.abs: "absolute",
}  # fmt: skip
OPERATORS = {call: _of_ufunc(getattr(np, name))._replace(call=call, path="") for call, name in _UFUNC_OF.items()}


def find(value: Any) -> Function | None:
    if (function := _BY_ID.get(id(value))) is not None or type(value) is not np.ufunc:
        return function
    is_special = getattr(sys.modules.get("scipy.special"), value.__name__, None) is value
    return _of_ufunc(value, "special.") if is_special and value.__name__ in _OF_SCIPY_SPECIAL else None


def of_ufunc_method(ufunc: np.ufunc, name: str) -> Function | None:
    """Only for ufuncs that warn of nothing but overflow, which shows in the result."""
    if name in ("accumulate", "outer", "reduce") and ufunc in (
        np.add,
        np.subtract,
        np.multiply,
        np.maximum,
        np.minimum,
    ):
        return Function(getattr(ufunc, name), "all_pairs" if name == "outer" else name, f"{ufunc.__name__}.{name}")
    return None
