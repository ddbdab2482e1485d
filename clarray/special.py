"""Special functions, as `scipy.special` has them. They fuse like any elementwise operation or sum."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import as_given, checked_out
from clarray._core.interop.host import run_on_host
from clarray._core.values.elementwise import write_result
from clarray._core.values.operands import ArrayLike, Axes, mask_of, node_of, promoted
from clarray._numpy import creation, ufuncs
from clarray._numpy.elementwise import where as _where
from clarray.ops.functions import special
from clarray.ops.ir import dtypes, elementwise, graph

__all__ = ["erf", "erfc", "expit", "gamma", "gammaln", "log_softmax", "logit", "logsumexp", "softmax"]


def __dir__() -> list[str]:
    return __all__


def _elementwise(name: str, x: ArrayLike, out: Any, where: ArrayLike = True, dtype: DTypeLike | None = None) -> Array:
    node, target = node_of(x), checked_out(out)
    kind = special.result_type(name, node.dtype) if dtype is None else dtypes.checked(dtype)
    if not dtypes.is_double(node.dtype):
        kind = dtypes.checked(kind)
    if "c" in (node.dtype.kind, kind.kind):
        node = run_on_host(special.in_scipy(name), f"complex scipy.special.{name}", (x,), {"dtype": dtype})._read()
    elif kind != special.result_type(name, kind):
        raise TypeError(f"{name} has no loop for {kind}: use float32 or float64")
    else:
        node = graph.apply(special.loop(name, kind), node)
    if where is not True:
        others = graph.scalar(0, node.dtype) if target is None else target._read()
        kind = np.promote_types(node.dtype, others.dtype)
        node = graph.apply(elementwise.where(kind), mask_of(where), node, others)
    if target is None:
        return Array(node)
    write_result(target, node, name)
    return as_given(target)


def erf(x: ArrayLike, /, out: Any = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None) -> Array:
    """The error function."""
    return _elementwise("erf", x, out, where, dtype)


def erfc(x: ArrayLike, /, out: Any = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None) -> Array:
    """`1 - erf(x)`, accurate for large `x`."""
    return _elementwise("erfc", x, out, where, dtype)


def expit(x: ArrayLike, /, out: Any = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return _elementwise("expit", x, out, where, dtype)


def logit(x: ArrayLike, /, out: Any = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None) -> Array:
    """The inverse of `expit`."""
    return _elementwise("logit", x, out, where, dtype)


def gamma(x: ArrayLike, /, out: Any = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None) -> Array:
    """The gamma function."""
    return _elementwise("gamma", x, out, where, dtype)


def gammaln(x: ArrayLike, /, out: Any = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None) -> Array:
    """`log(abs(gamma(x)))`, without overflow."""
    return _elementwise("gammaln", x, out, where, dtype)


def _finite_or_zero(peak: Array) -> Array:
    return _where(ufuncs.isfinite(peak), peak, 0)


def softmax(x: ArrayLike, axis: Axes = None) -> Array:
    """`exp(x)`, scaled to sum to one along `axis`, without overflow."""
    x = creation.asarray(x)
    weights: Array = ufuncs.exp(x - x.max(axis, keepdims=True))
    total: Array = weights.sum(axis, keepdims=True)
    return weights / total


def log_softmax(x: ArrayLike, axis: Axes = None) -> Array:
    """`log(softmax(x))`, without underflow."""
    x = creation.asarray(x)
    shifted = x - _finite_or_zero(x.max(axis, keepdims=True))
    return shifted - ufuncs.log(ufuncs.exp(shifted).sum(axis, keepdims=True))


def logsumexp(
    a: ArrayLike, axis: Axes = None, b: ArrayLike = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow. With `return_sign`, the log of its magnitude, and its sign."""
    nodes = promoted(a) if b is None else promoted(a, b)
    kind = nodes[0].dtype if nodes[0].dtype.kind in "fc" else dtypes.checked(dtypes.FLOAT64)
    shape = graph.broadcast_shapes((1,), *(node.shape for node in nodes))
    x, *weights = (Array(graph.broadcast(graph.cast(node, kind), shape)) for node in nodes)
    if x.size == 0:
        nothing = x.sum(axis, keepdims=keepdims)
        return (nothing - np.inf, nothing - 1) if return_sign else nothing - np.inf
    if weights:
        x = _where(weights[0] == 0, -np.inf, x)  # such a term counts for nothing, even if it is not finite
    peak = x.real.max(axis, keepdims=True)
    shift = _finite_or_zero(peak)

    def total_of(chosen: Array) -> Array:
        terms = ufuncs.exp(x - shift) * weights[0] if weights else ufuncs.exp(x - shift)
        total: Array = _where(chosen, terms, 0).sum(axis, keepdims=keepdims)
        return total

    # Added to the largest terms, the others could be rounded away, though the logarithm can show them.
    largest, others = total_of(x.real == peak), total_of(x.real != peak)
    total = largest + others
    is_led = (abs(others) < abs(largest)) & (kind.kind == "f")
    main = _where(is_led, largest, total)
    correction = ufuncs.log1p(_where(is_led, others / largest, 0).real)
    result = ufuncs.log(abs(main) if return_sign else main) + correction + shift.reshape(total.shape)
    return (result, ufuncs.sign(total)) if return_sign else result
