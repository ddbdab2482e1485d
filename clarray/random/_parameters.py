"""Checking the parameters of a distribution, at the call and with NumPy's errors."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, ShapeLike, node_of, shape_of
from clarray.ops.functions.random import UINT64
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64, DType, Shape
from clarray.ops.ir.node import SCALAR

Size: TypeAlias = ShapeLike | None

LARGEST_MEAN = 2.0**63 - 10 * 2**31.5  # of counts that are to fit int64


class Rule(NamedTuple):
    is_broken: Callable[[Any], Any]
    message: str


ANY = None
NON_NEGATIVE = Rule(lambda x: x < 0, "{0} < 0")
POSITIVE = Rule(lambda x: x <= 0, "{0} <= 0")
PROBABILITY = Rule(lambda x: ~((x >= 0) & (x <= 1)), "{0} < 0, {0} > 1 or {0} contains NaNs")
SOME_CHANCE = Rule(lambda x: ~((x > 0) & (x <= 1)), "{0} <= 0, {0} > 1 or {0} contains NaNs")
NO_CERTAINTY = Rule(lambda x: ~((x >= 0) & (x < 1)), "{0} < 0, {0} >= 1 or {0} contains NaNs")
MEAN_COUNT = Rule(lambda x: ~((x >= 0) & (x <= LARGEST_MEAN)), "{0} < 0, {0} contains NaNs or {0} value too large")


def where_it_is(value: ArrayLike) -> Any:
    """An `Array` for values on the device, and else a NumPy array, which can be checked without waiting."""
    if not isinstance(value, Array):
        return np.asarray(value)
    node = value._read()
    return np.asarray(node.value) if node.op is SCALAR else value


def parameter(name: str, value: ArrayLike, rule: Rule | None = ANY, dtype: DType = FLOAT64) -> Any:
    values = where_it_is(value)
    if values.dtype.kind == "c" or (dtype.kind == "i" and values.dtype.kind == "f" and getattr(value, "ndim", 0)):
        raise TypeError(f"Cannot cast {name} from {values.dtype!r} to {dtype!r} according to the rule 'safe'")
    if value is None or values.dtype.kind in "SU":
        raise TypeError(f"{name} must be a real number or an array of them, not {value!r}")
    values = values if values.dtype == dtype else values.astype(dtype, copy=False)
    if rule is not None:
        refuse(rule.is_broken(values), rule.message.format(name))
    return values


def refuse(is_broken: Any, message: str) -> None:
    if is_broken if isinstance(is_broken, bool) else is_broken.any():
        raise ValueError(message)


def whole_numbers(bound: ArrayLike) -> Any:
    """Bounds that compare exactly. Those that no one integer type holds are Python's integers."""
    values = where_it_is(bound)
    if isinstance(values, Array):
        return values if values.dtype.kind in "iu" else values.astype(dtypes.INT64)
    if values.ndim == 0:
        return int(values)
    return values if values.dtype.kind in "iu" else np.frompyfunc(int, 1, 1)(np.array(bound, object))


def modulo_64_bits(numbers: Any) -> Array:
    is_unbounded = isinstance(numbers, int) or numbers.dtype == object
    return Array(node_of(np.array(numbers % 2**64, UINT64) if is_unbounded else numbers, UINT64))


def result_shape(size: Size, *shapes: Shape) -> Shape:
    if size is None:
        return graph.broadcast_shapes(*shapes)
    shape = shape_of(size)
    graph.check_size(shape, dtypes.BOOL)
    if graph.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"Output size {shape} is not compatible with broadcast dimensions of inputs {shapes}.")
    return shape


def real_type(name: str, dtype: DTypeLike) -> DType:
    if (kind := np.dtype(dtype)) not in (FLOAT32, FLOAT64):
        raise TypeError(f"Unsupported dtype {kind!r} for {name}")
    return dtypes.checked(kind)


def size_for(out: Any, size: Size, dtype: DType) -> Size:
    """The size of a draw that may have an `out` array."""
    if out is None:
        return size
    if not isinstance(out, Array | np.ndarray) or not dtypes.can_cast(dtype, out.dtype, "no"):
        raise TypeError(f"out must be an array of {dtype}, not {getattr(out, 'dtype', '')} {type(out).__name__}")
    if size is not None and shape_of(size) != out.shape:
        raise ValueError("size must match out.shape when used together")
    return out.shape
