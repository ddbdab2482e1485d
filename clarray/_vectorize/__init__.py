"""`vectorize`: a scalar Python function as an elementwise operation that broadcasts and fuses."""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from clarray._core import pickling
from clarray._core.array import Array
from clarray._core.elementwise import write_result
from clarray._core.host import run_on_host
from clarray._core.operands import WEAK, node_of
from clarray._core.results import as_given, checked_out
from clarray._vectorize import library, signatures
from clarray._vectorize.compiler import Program
from clarray._vectorize.values import Kind, is_weak
from clarray.ops import dtypes, graph
from clarray.ops.compiled import Compiled
from clarray.ops.dtypes import DType
from clarray.ops.node import Node


class _Vectorized:
    def __init__(self, function: FunctionType, given: Sequence[Any], result: DType | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._parameters = inspect.signature(function)
        self._signatures = [signatures.Signature(*each) for each in given]
        self._result = result
        self._compiled: dict[Any, tuple[Compiled, list[tuple[Callable[[], Any], Any]]]] = {}
        if not self._parameters.parameters:
            raise TypeError(f"vectorize needs a function of at least one number, and {function.__name__} takes none")
        if any(len(each.arguments) != len(self._parameters.parameters) for each in self._signatures):
            raise TypeError(f"each signature of {function.__name__} needs {len(self._parameters.parameters)} arguments")

    def __repr__(self) -> str:
        return f"<vectorized function {self._function.__qualname__}>"

    def __reduce__(self) -> Any:
        given = [tuple(each) for each in self._signatures]
        return pickling.by_name(self) or (_Vectorized, (pickling.ByValue(self._function), given, self._result))

    def _loop_for(self, kinds: list[Kind]) -> tuple[list[Kind], Kind | None]:
        """The types to compile for: those given, or the first signature that they safely cast to."""
        for arguments, result in self._signatures:
            pairs = zip(kinds, arguments, strict=True)
            if all(np.result_type(a(0), b) == b if is_weak(a) else np.can_cast(a, b) for a, b in pairs):
                return list(arguments), self._result if result is None else result
        if self._signatures:
            given = ", ".join(str(np.dtype(kind)) for kind in kinds)
            raise TypeError(f"no signature of {self._function.__name__} takes ({given}) without loss")
        return kinds, self._result

    def _operation(self, kinds: list[Kind]) -> Compiled:
        key = tuple((kind, is_weak(kind)) for kind in kinds)
        known = self._compiled.get(key)
        if known is None or any(read() is not value for read, value in known[1]):
            program = Program()
            known = self._compiled[key] = (
                program.operation(self._function, *self._loop_for(kinds)),
                program.dependencies,
            )
        return known[0]

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Array:
        bound = self._parameters.bind(*args, **kwargs)
        bound.apply_defaults()
        values = [each if type(each) in WEAK else node_of(each) for each in bound.arguments.values()]
        op = self._operation([each.dtype if isinstance(each, Node) else each.__class__ for each in values])
        pairs = zip(values, op.operands, strict=True)
        node = graph.apply(op, *(each if isinstance(each, Node) else graph.scalar(each, kind) for each, kind in pairs))
        if (target := checked_out(out)) is None:
            return Array(node)
        write_result(target, node, op.label)
        return as_given(target)


def _for_any_count(builtin: Any, given: Sequence[Any], result: DType | None) -> Callable[..., Array]:
    """A function such as `math.erf` has no parameters to read, so the call says how many there are."""
    callers: dict[int, Any] = {
        1: lambda x: builtin(x),
        2: lambda x, y: builtin(x, y),
        3: lambda x, y, z: builtin(x, y, z),
    }
    compiled = functools.cache(lambda count: _Vectorized(callers[count], given, result))

    def call(*args: Any, out: Any = None) -> Array:
        if len(args) not in callers:
            raise TypeError(f"vectorized {builtin.__name__} takes one to three arguments, not {len(args)}")
        return compiled(len(args))(*args, out=out)

    return call


def _on_host(vectorized: np.vectorize) -> Callable[..., Any]:
    @functools.wraps(vectorized, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return run_on_host(vectorized, "numpy.vectorize", args, kwargs)

    return call


def vectorize(
    function_or_signatures: Any = (),
    /,
    *,
    otypes: Any = None,
    doc: str | None = None,
    target: str = "parallel",
    nopython: bool = True,
    cache: bool = True,
    excluded: Any = None,
    signature: str | None = None,
) -> Any:
    """Compile a function of numbers into an elementwise operation on arrays.

    Use it bare, or with Numba-style signatures such as `["float64(float64, int32)"]`. `otypes` fixes the
    result's type and `doc` its docstring, as in NumPy.
    Numba's `target`, `nopython` and `cache` are accepted, and ask for what
    always holds: the function is compiled, kept on disk, and run in parallel on the configured device.

    NumPy's `excluded` and `signature`, and callables that are neither Python's nor `math`'s, are host fallbacks.
    """
    if target not in ("cpu", "parallel", "cuda"):
        raise ValueError(f"target must be 'cpu', 'parallel' or 'cuda', not {target!r}")

    def decorate(function: Any, given: Sequence[Any]) -> Any:
        if not callable(function):
            raise TypeError(f"vectorize takes a function, not {function!r}")
        is_builtin = library.translation_of(function) is not None
        if not given and (excluded or signature or not (is_builtin or isinstance(function, FunctionType))):
            return _on_host(np.vectorize(function, otypes, doc, excluded=excluded, signature=signature))
        if excluded or signature:
            raise TypeError("vectorize takes `excluded` and `signature` only without Numba-style signatures")
        if otypes is not None and len(otypes) != 1:
            raise ValueError("otypes must name one type: a vectorized function has one result")
        result, parsed = None if otypes is None else dtypes.checked(otypes[0]), list(map(signatures.parse, given))
        if not is_builtin and not isinstance(function, FunctionType):
            raise TypeError(f"vectorize can only compile a function written in Python, not {function!r}")
        vectorized = (_for_any_count if is_builtin else _Vectorized)(function, parsed, result)
        vectorized.__doc__ = doc or function.__doc__
        return vectorized

    if callable(function_or_signatures) and not hasattr(function_or_signatures, "return_type"):
        return decorate(function_or_signatures, ())
    given = function_or_signatures if isinstance(function_or_signatures, list | tuple) else [function_or_signatures]
    return functools.partial(decorate, given=given)
