"""`vectorize`: a scalar Python function as an elementwise operation that broadcasts and fuses."""

import functools
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.array.results import as_given, checked_out
from clarray._core.interop.boundary import answer
from clarray._core.interop.host import run_on_host
from clarray._core.support import pickling
from clarray._core.values.elementwise import write_result
from clarray._core.values.operands import WEAK, mask_of, node_of
from clarray._vectorize import library, signatures
from clarray._vectorize.callees import Callee
from clarray._vectorize.compiler import Operations, Program, parameters_of, refuse_stars
from clarray._vectorize.kinds import UINT64, Kind, Value, is_weak, kind_of
from clarray.backends import runtime
from clarray.ops.functions.compiled import Compiled
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.ir.node import Node


class _Vectorized:
    def __init__(self, function: FunctionType, given: Sequence[Any], result: DType | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._callee = Callee(function, tuple(signatures.Signature(*each) for each in given), result)
        self._parameters = parameters_of(function)
        self._compiled: dict[Any, tuple[Operations, list[tuple[Callable[[], Any], Any]]]] = {}
        refuse_stars(function)
        if not self._parameters.parameters:
            raise TypeError(f"vectorize needs a function of at least one number, and {function.__name__} takes none")
        if any(len(each.arguments) != len(self._parameters.parameters) for each in self._callee.signatures):
            raise TypeError(f"each signature of {function.__name__} needs {len(self._parameters.parameters)} arguments")

    def __repr__(self) -> str:
        return f"<vectorized function {self._function.__qualname__}>"

    def __reduce__(self) -> Any:
        function, given, result = self._callee
        return pickling.by_name(self) or (_Vectorized, (pickling.ByValue(function), list(map(tuple, given)), result))

    def _kind_of(self, argument: Any) -> Kind:
        if isinstance(argument, Node):
            return argument.dtype
        if argument.__class__ is not int:
            return argument.__class__ if self._callee.signatures else kind_of(argument)
        if self._callee.signatures or -(2**63) <= argument < 2**63:
            return int
        if 0 < argument < 2**64:
            return UINT64
        raise OverflowError(f"{self._function.__name__} was given an integer beyond 64 bits: pass it as a float")

    def _loop_for(self, kinds: list[Kind]) -> tuple[list[Kind], DType | None]:
        """The types to compile for: those given, or the first signature that they safely cast to."""
        _, declared, result = self._callee
        if not declared:
            return kinds, result
        # A Python integer suits any integer type here, and its value is checked at each call.
        arguments = [Value("argument", kind, bounds=(0, 0) if kind is int else None) for kind in kinds]
        if (chosen := signatures.first_lossless(declared, arguments)) is None:
            given = ", ".join(str(np.dtype(kind)) for kind in kinds)
            raise TypeError(f"no signature of {self._function.__name__} takes ({given}) without loss")
        return list(map(dtypes.checked, chosen.arguments)), result if chosen.result is None else chosen.result

    def _operations(self, kinds: list[Kind]) -> Operations:
        key = dtypes.wants_single(), *((kind, is_weak(kind)) for kind in kinds)
        known = self._compiled.get(key)
        if known is None or any(read() is not value for read, value in known[1]):
            program = Program()
            known = self._compiled[key] = (
                program.operations(self._function, *self._loop_for(kinds)),
                program.dependencies,
            )
        return known[0]

    def _check(self, failures: Node) -> None:
        if failures.size and runtime.fetch(graph.reduce("logical_or", failures, tuple(range(len(failures.shape))))):
            raise OverflowError(
                f"an integer in {self._function.__name__} cannot have Python's value: it is a power beyond 64 bits or "
                "with a negative exponent, or is outside the type that must hold it. Use a float, as in 2.0 ** k, or "
                "np.uint64(...) for a difference that is unsigned"
            )

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterable[Any]:
        """A value for each parameter."""
        if not kwargs and len(args) == len(self._parameters.parameters) == self._function.__code__.co_argcount:
            return args
        bound = self._parameters.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments.values()

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Array:
        where = True if "where" in self._parameters.parameters else kwargs.pop("where", True)
        try:
            values: list[Any] = [x if type(x) in WEAK else node_of(x) for x in self._in_order(args, kwargs)]
        except dtypes.UnsupportedTypeError as error:
            _, declared, result = self._callee
            if declared or out is not None or where is not True:
                raise
            numpys = np.vectorize(self._function, None if result is None else [result])
            return answer(error, numpys, "numpy.vectorize", args, kwargs)  # type: ignore[no-any-return]
        kinds = list(map(self._kind_of, values))
        if UINT64 in kinds and not self._callee.signatures:  # beside which a Python integer counts as unsigned
            kinds = [INT64 if kind is int and each < 0 else kind for kind, each in zip(kinds, values, strict=True)]
        op, check = self._operations(kinds)
        pairs = zip(values, op.operands, strict=True)
        inputs = [each if isinstance(each, Node) else graph.scalar(each, kind) for each, kind in pairs]
        mask = None if where is True else mask_of(where)
        node = _applied(op, inputs, mask)
        if check:
            self._check(_applied(check, inputs, mask))
        if (target := checked_out(out)) is None:
            return Array(node)
        # Integers were widened, so they may go back into an array of any integer type.
        if {node.dtype.kind, target.dtype.kind} <= {"i", "u"} or (
            mask is not None and np.can_cast(node.dtype, target.dtype, "same_kind")
        ):
            node = graph.cast(node, target.dtype)
        if mask is not None and node.dtype == target.dtype:
            node = graph.apply(elementwise.where(node.dtype), mask, node, target._read())
        write_result(target, node, op.label)
        return as_given(target)


def _applied(op: Compiled, inputs: list[Node], mask: Node | None) -> Node:
    return graph.apply(op, *inputs) if mask is None else graph.apply(op.masked, *inputs, mask)


def _for_any_count(builtin: Any, given: Sequence[Any], result: DType | None) -> Callable[..., Array]:
    """A function such as `math.erf` has no parameters to read, so the call says how many there are."""
    callers: dict[int, Any] = {
        1: lambda x: builtin(x),
        2: lambda x, y: builtin(x, y),
        3: lambda x, y, z: builtin(x, y, z),
    }
    compiled = functools.cache(lambda count: _Vectorized(callers[count], given, result))

    def call(*args: Any, out: Any = None, where: Any = True) -> Array:
        if len(args) not in callers:
            raise TypeError(f"vectorized {builtin.__name__} takes one to three arguments, not {len(args)}")
        return compiled(len(args))(*args, out=out, where=where)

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
        is_numeric = otypes is None or all(np.dtype(each).kind in "biufc" for each in otypes[:1])
        can_compile = is_numeric and (is_builtin or isinstance(function, FunctionType))
        if not given and (excluded or signature or not can_compile):
            return _on_host(np.vectorize(function, otypes, doc, excluded=excluded, signature=signature))
        if excluded or signature:
            raise TypeError("vectorize takes `excluded` and `signature` only without Numba-style signatures")
        if otypes is not None and len(otypes) != 1:
            raise ValueError("otypes must name one type: a vectorized function has one result")
        result, parsed = None if otypes is None else dtypes.native(otypes[0]), list(map(signatures.parse, given))
        if not is_builtin and not isinstance(function, FunctionType):
            raise TypeError(f"vectorize can only compile a function written in Python, not {function!r}")
        vectorized = (_for_any_count if is_builtin else _Vectorized)(function, parsed, result)
        vectorized.__doc__ = doc or function.__doc__
        return vectorized

    if callable(function_or_signatures) and not hasattr(function_or_signatures, "return_type"):
        return decorate(function_or_signatures, ())
    given = function_or_signatures if isinstance(function_or_signatures, list | tuple) else [function_or_signatures]
    return functools.partial(decorate, given=given)
