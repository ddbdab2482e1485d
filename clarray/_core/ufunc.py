"""Objects that behave as NumPy's ufuncs do."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.elementwise import record, write_result
from clarray._core.operands import ArrayLike, Axes, axes_of, node_of
from clarray._core.results import checked_out, deliver
from clarray.ops import dtypes, elementwise, graph
from clarray.ops.dtypes import BOOL, DType
from clarray.ops.elementwise import UFUNCS
from clarray.ops.node import Node
from clarray.ops.primitives import neutral_element

# Associative and commutative, so that a device may fold in any order.
_FOLDABLE = (
    "add", "multiply", "maximum", "minimum", "fmax", "fmin", "logical_and", "logical_or", "logical_xor",
    "bitwise_and", "bitwise_or", "bitwise_xor", "logaddexp", "logaddexp2", "hypot", "gcd",
)  # fmt: skip


def _mask(where: ArrayLike) -> Node:
    if (mask := node_of(where)).dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool') according to the rule 'safe'")
    return mask


class ufunc:
    """An elementwise function that broadcasts, promotes and fuses."""

    __module__ = "clarray"

    def __init__(self, name: str) -> None:
        self._row = UFUNCS[name]
        self.__name__ = name
        self.__doc__ = f"`numpy.{name}` on the device."
        self.nin, self.nout, self.identity = self._row.ufunc.nin, 1, self._row.ufunc.identity

    def __repr__(self) -> str:
        return f"<clarray ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(
        self,
        *args: ArrayLike,
        out: Any = None,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
    ) -> Array:
        if len(args) == self.nin + 1 and out is None:
            args, out = args[:-1], args[-1]
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__}() takes {self.nin} input(s), but {len(args)} were given")
        if dtype is None and casting == "same_kind":
            node = record(self._row, args)
        else:
            node = record(self._row, args, None if dtype is None else dtypes.checked(dtype), casting)
        if out is None and where is True:
            return Array(node)
        mask = None if where is True else _mask(where)
        target = checked_out(out)
        if target is None:
            shape = graph.broadcast_shapes(node.shape, mask.shape if mask else ())
            target = Array(graph.full(shape, 0, node.dtype))
        if mask is not None and np.can_cast(node.dtype, target.dtype, casting):  # type: ignore[arg-type]
            node = graph.apply(elementwise.where(target.dtype), mask, node, target._read())
        write_result(target, node, self.__name__, casting)
        return target

    def outer(self, a: ArrayLike, b: ArrayLike, /, **kwargs: Any) -> Array:
        if self.nin != 2:
            raise ValueError("outer product only supported for binary functions")
        first, second = Array(node_of(a)), Array(node_of(b))
        return self(first[(..., *(None,) * second.ndim)], second, **kwargs)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Array:
        name, node = self.__name__, node_of(array)
        if name not in _FOLDABLE:
            raise TypeError(f"{name}.reduce depends on the order of its terms, so it cannot run on the device")
        axes = () if not node.shape and axis in (0, -1) else axes_of(axis, len(node.shape))
        target = checked_out(out)
        kind = self._folding_type(node.dtype, target.dtype if dtype is None and target is not None else dtype)
        node = graph.cast(node, kind)
        if where is not True:
            if self.identity is None and initial is None:
                raise ValueError(
                    f"reduction operation {name!r} does not have an identity, "
                    "so to use a where mask one has to specify 'initial'"
                )
            neutral = graph.scalar(neutral_element(elementwise.loop(name, kind, kind)), kind)
            masked = graph.apply(elementwise.where(kind), _mask(where), node, neutral)
            if masked.shape != node.shape:
                raise ValueError(f"the where mask does not broadcast to the array's shape {node.shape}")
            node = masked
        if initial is None:
            result = graph.reduce(name, node, axes, keepdims)
        elif any(node.shape[each] == 0 for each in axes):
            result = graph.broadcast(node_of(initial, kind), graph.reduce("add", node, axes, keepdims).shape)
        else:
            result = graph.call(name, node_of(initial, kind), graph.reduce(name, node, axes, keepdims))
        return deliver(result, out, name, "unsafe")

    def _folding_type(self, given: DType, asked: DTypeLike | None) -> DType:
        if asked is not None:
            given = dtypes.checked(asked)
        elif self.__name__ in ("add", "multiply") and given.kind in "biu":
            given = np.dtype(np.uint64 if given.kind == "u" else np.int64)
        return self._row.resolve((given, given)).dtype
