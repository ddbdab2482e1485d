"""Objects that behave as NumPy's ufuncs do."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import as_given, checked_out
from clarray._core.interop import labelled
from clarray._core.interop.boundary import answer, is_called_by_user
from clarray._core.support import precision
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray._core.ufuncs import methods, reduction
from clarray._core.values.elementwise import record, record_one, record_two, write_result
from clarray._core.values.operands import NUMBERS, WEAK, ArrayLike, Axes, mask_of, node_of
from clarray._core.values.orders import in_order, is_fortran, wants_fortran
from clarray.backends.runtime import exclusive
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import UnsupportedTypeError
from clarray.ops.ir.elementwise import PAIRS, UFUNCS
from clarray.ops.ir.node import Node

_USUAL = frozenset((Array, *NUMBERS))
_bare = object.__new__
_HELP = """\
A ufunc: it works on each element, broadcasts, and shares a kernel with the operations around it.
Unlike NumPy's, it gives no floating-point warnings, and `where=` without `out=` leaves zeros.
Functions such as `exp` and `sin` are the device's own, and may differ in the last few bits."""

Method = TypeVar("Method", bound=Callable[..., Any])


def _or_in_numpy(method: Method) -> Method:
    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs) if kwargs else method(*args)
        except UnsupportedTypeError as error:
            self, name = args[0], method.__name__
            return answer(error, getattr(self._numpy, name), f"numpy.{self.__name__}.{name}", args[1:], kwargs)
        except BAD_INPUT as error:
            shorten(error)
            raise

    return cast(Method, guarded)


class ufunc:
    """An elementwise function that broadcasts, promotes and fuses."""

    __module__ = "clarray"

    def __init__(self, name: str, summary: str = "") -> None:
        self._rows = PAIRS.get(name) or (UFUNCS[name],)
        self._row = self._rows[0]
        self._numpy: np.ufunc = getattr(np, name)
        self.__name__ = name
        self.__doc__ = f"{summary}\n\n{_HELP}"
        self.nin, self.nout, self.nargs = self._numpy.nin, self._numpy.nout, self._numpy.nargs
        self.identity, self.signature, self.resolve_dtypes = self._numpy.identity, None, self._numpy.resolve_dtypes
        self.types = [each for each in self._numpy.types if not set(each) & set("gGmMO")]
        self.ntypes = len(self.types)

    def __repr__(self) -> str:
        return f"<clarray ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: ArrayLike, **options: Any) -> Array:
        """The options are NumPy's: `out`, `where`, `dtype`, `casting`, `order`, `subok` and `signature`."""
        is_usual = args and type(args[0]) in _USUAL and type(args[-1]) in _USUAL
        if not is_usual and any(map(labelled.answers_for_itself, args)) and is_called_by_user():
            return cast(Array, labelled.left_to_owner(self._numpy, f"numpy.{self.__name__}", args, options))
        try:
            if not options and len(args) == self.nin and self.nout == 1:
                return _bare(Array)._owning(self._recorded(args))
            results = self._call(args, **options)
        except UnsupportedTypeError as error:
            return cast(Array, answer(error, self._numpy, f"numpy.{self.__name__}", args, options))
        except BAD_INPUT as error:
            shorten(error)
            raise
        return results[0] if self.nout == 1 else results  # type: ignore[return-value]

    def _recorded(self, args: tuple[Any, ...]) -> Node:
        if type(args[0]) is Array:
            return record_one(self._row, args[0]) if len(args) == 1 else record_two(self._row, args[0], args[1])
        if len(args) == 2 and type(args[1]) is Array:
            return record_two(self._row, args[1], args[0], True)
        return record(self._row, args)

    def _call(
        self,
        args: tuple[ArrayLike, ...],
        /,
        out: Any = None,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: Any = "same_kind",
        order: str | None = "K",
        subok: bool = True,  # there are no subclasses to keep
        signature: Any = None,
    ) -> tuple[Array, ...]:
        inputs, targets = args[: self.nin], self._targets(args, out)
        if signature is not None:
            if dtype is not None:
                raise TypeError("cannot specify both 'signature' and 'dtype'")
            inputs = self._cast_for(signature, inputs, casting)
        kind = None if dtype is None else dtypes.checked(dtype)
        checked_casting = None if kind is None and casting == "same_kind" else casting
        with precision.updating((as_given(each) for each in targets if each is not None), inputs):
            nodes = [record(row, inputs, kind, checked_casting) for row in self._rows]
        mask = None if where is True else mask_of(where)
        fortran = wants_fortran(order) or (order == "A" and all(map(is_fortran, inputs)))
        results = []
        for node, target in zip(nodes, targets, strict=True):
            if target is not None:
                self._write(target, node, mask, casting)
                results.append(as_given(target))
                continue
            if mask is not None:
                node = graph.apply(elementwise.where(node.dtype), mask, node, graph.scalar(0, node.dtype))
            results.append(in_order(Array, node, fortran) if node.shape or out is ... else Array(node))
        return tuple(results)

    def _targets(self, args: tuple[ArrayLike, ...], out: Any) -> list[Array | None]:
        if not self.nin <= len(args) <= self.nargs:
            raise TypeError(
                f"{self.__name__}() takes from {self.nin} to {self.nargs} positional arguments "
                f"but {len(args)} were given"
            )
        if out is None or out is ...:
            out = args[self.nin :] + (None,) * (self.nargs - len(args))
        elif len(args) > self.nin:
            raise TypeError("cannot specify 'out' as both a positional and keyword argument")
        elif not isinstance(out, tuple):
            if self.nout > 1:
                raise TypeError("'out' must be a tuple of arrays")
            out = (out,)
        if len(out) != self.nout:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
        return [checked_out(each) for each in out]

    def _cast_for(self, signature: Any, inputs: tuple[ArrayLike, ...], casting: Any) -> tuple[Array, ...]:
        values: list[Any] = [each if type(each) in WEAK else Array(node_of(each)) for each in inputs]
        given = (*(getattr(each, "dtype", each.__class__) for each in values), *(None,) * self.nout)
        wanted = self.resolve_dtypes(given, signature=signature, casting=casting)
        return tuple(Array(node_of(each, dtypes.checked(kind))) for each, kind in zip(values, wanted, strict=False))

    def _write(self, target: Array, node: Node, mask: Node | None, casting: Any) -> None:
        if mask is not None and np.can_cast(node.dtype, target.dtype, casting):
            self._write_where(target, node, mask)
        else:
            write_result(target, node, self.__name__, casting)

    @exclusive
    def _write_where(self, target: Array, node: Node, mask: Node) -> None:
        write_result(target, graph.apply(elementwise.where(target.dtype), mask, node, target._read()), self.__name__)

    def _require_binary(self, method: str) -> None:
        if self.nin != 2:
            raise ValueError(f"{method} only supported for binary functions")
        if self.nout != 1 and method != "outer product":
            raise ValueError(f"{method} only supported for functions returning a single value")

    @_or_in_numpy
    def outer(self, a: ArrayLike, b: ArrayLike, /, **kwargs: Any) -> Array:
        """The function of each element of `a` with each element of `b`."""
        self._require_binary("outer product")
        first, second = node_of(a), node_of(b)
        column = graph.reshape(first, first.shape + (1,) * len(second.shape))
        return self(Array(column), Array(second), **kwargs)

    @_or_in_numpy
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
        """Combine the elements along `axis` into one, as `add.reduce` gives their sum."""
        self._require_binary("reduce")
        return reduction.reduce_array(self.__name__, array, axis, dtype, out, keepdims, initial, where)

    @_or_in_numpy
    def accumulate(self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> Array:
        """Combine the elements along `axis`, and keep each result on the way, as `add.accumulate` is `cumsum`."""
        self._require_binary("accumulate")
        return methods.accumulate(self.__name__, array, axis, dtype, out)

    @_or_in_numpy
    def reduceat(
        self, array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> Array:
        """`reduce` over each stretch from one of `indices` to the next."""
        self._require_binary("reduceat")
        return methods.reduceat(self.__name__, array, indices, axis, dtype, out)

    @_or_in_numpy
    @exclusive
    def at(self, a: Array, indices: Any, b: ArrayLike = None, /) -> None:
        """Apply the function in place at `indices`, once for each time that a place is named."""
        if self.nout != 1:
            raise ValueError("Only single output ufuncs supported at this time")
        methods.at(self.__name__, a, indices, b)
