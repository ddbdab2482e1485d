"""`vectorize`: a scalar Python function as an elementwise operation. The compiler is imported at the first call."""

import functools
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from clarray._core.array import Array
from clarray._core.array.results import as_given, checked_out
from clarray._core.interop.boundary import answer
from clarray._core.interop.host import from_host, left_to_numpy, run_on_host
from clarray._core.support import tracebacks
from clarray._core.values.elementwise import write_result
from clarray._core.values.operands import NUMBERS, mask_of
from clarray._loops import UnsupportedError, check_options, pickled
from clarray._vectorize.methods import Methods
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.node import Node
from clarray.ops.loops.parameters import parameters_of

if TYPE_CHECKING:
    from clarray._vectorize.elements import Elementwise


class _Vectorized(Methods):
    """Stored pickles call this with three arguments."""

    def __init__(
        self,
        function: FunctionType,
        given: Sequence[tuple[tuple[DType, ...], DType | None]],
        result: DType | tuple[DType, ...] | None,
        identity: Any = None,
        fastmath: Any = False,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._signatures, self._result, self._fastmath = function, given, result, fastmath
        self._identity, self.identity = identity, None if identity == "reorderable" else identity
        self._parameters = parameters_of(function)
        self.nin = len(self._parameters.parameters)
        self._has_stars = any(each.kind == each.VAR_POSITIONAL for each in self._parameters.parameters.values())
        if not self.nin:
            raise TypeError(f"vectorize needs a function of at least one number, and {function.__name__} takes none")
        if self._has_stars and given:
            self.nin = len(given[0][0])
        if any(len(arguments) != self.nin for arguments, _ in given):
            raise TypeError(f"each signature of {function.__name__} needs {self.nin} arguments")

    def __repr__(self) -> str:
        return f"<vectorized function {self._function.__qualname__}>"

    def __reduce__(self) -> Any:
        texts = [f"{result or ''}({''.join(f'{each}, ' for each in types)})" for types, result in self._signatures]
        options = {"otypes": self._otypes, "identity": self._identity, "fastmath": self._fastmath}
        return pickled(self, self._function, functools.partial(vectorize, **options), texts)

    @property
    def _otypes(self) -> list[DType] | None:
        result = self._result
        return None if result is None else list(result) if isinstance(result, tuple) else [result]

    @functools.cached_property
    def _compiled(self) -> "Elementwise":
        from clarray._loops import signatures
        from clarray._vectorize.elements import Elementwise
        from clarray._vectorize.translator import Scalar

        declared = tuple(signatures.of_numbers(*each) for each in self._signatures)
        is_fast_math = signatures.options_for(fastmath=self._fastmath).is_fast_math
        return Elementwise(Scalar(self._function, declared, self._result), is_fast_math)

    def _inlined(self, translator: Any, /, *args: Any, **keywords: Any) -> Any:
        out = None if "out" in self._parameters.parameters else keywords.pop("out", None)
        args, out = self._apart_from_out(args, out)
        found = self._compiled.inlined(translator, args, keywords)
        return found if out is None else self._compiled.assigned(translator, found, out)

    def _apart_from_out(self, args: tuple[Any, ...], out: Any) -> tuple[tuple[Any, ...], Any]:
        """As for a ufunc, the outputs may follow the inputs."""
        if len(args) <= self.nin or out is not None or (self._has_stars and not self._signatures):
            return args, out
        outputs = args[self.nin :]
        return args[: self.nin], outputs[0] if len(outputs) == 1 else outputs

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Sequence[Any], tuple[str, ...]]:
        """The arguments, with the defaults that are numbers, and the names of the last ones."""
        if not kwargs and len(args) == self.nin == self._function.__code__.co_argcount:
            return args, ()
        bound = self._parameters.bind(*args, **kwargs)
        for name, each in self._parameters.parameters.items():
            if name not in bound.arguments and (type(each.default) in NUMBERS or type(each.default) is bool):
                bound.arguments[name] = each.default
        given = [*bound.args, *bound.kwargs.values()]
        if not given or (self._signatures and len(given) != self.nin):
            raise TypeError(f"{self._function.__name__} takes {self.nin} numbers or arrays, not {len(given)}")
        return given, tuple(bound.kwargs)

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        where = True if "where" in self._parameters.parameters else kwargs.pop("where", True)
        if len(args) > self.nin:
            args, out = self._apart_from_out(args, out)
        try:
            given, names = self._in_order(args, kwargs)
            mask = None if where is True else mask_of(where)
            found = self._compiled.results(given, names, mask)
            if not isinstance(found, tuple):
                return self._delivered(found, out, mask)
            targets = (None,) * len(found) if out is None else out
            if not isinstance(targets, tuple) or len(targets) != len(found):
                raise TypeError(f"out must be a tuple of {len(found)} arrays")
            return tuple(self._delivered(*pair, mask) for pair in zip(found, targets, strict=True))
        except (dtypes.UnsupportedTypeError, UnsupportedError) as error:
            if self._signatures or out is not None or where is not True:
                tracebacks.shorten(error)
                raise
            numpys = np.vectorize(self._function, self._otypes)
            if isinstance(error, dtypes.UnsupportedTypeError):
                return answer(error, numpys, "numpy.vectorize", args, kwargs)
            reason = str(error).partition("\n")[0]
        except tracebacks.BAD_INPUT as error:
            tracebacks.shorten(error)
            raise
        return from_host(left_to_numpy(numpys, "vectorize", args, kwargs, reason))

    def _delivered(self, node: Node, out: Any, mask: Node | None) -> Array:
        if (target := checked_out(out)) is None:
            return Array(node)
        # Integers were widened, so they may go back into an array of any integer type.
        if {node.dtype.kind, target.dtype.kind} <= {"i", "u"} or (
            mask is not None and np.can_cast(node.dtype, target.dtype, "same_kind")
        ):
            node = graph.cast(node, target.dtype)
        if mask is not None and node.dtype == target.dtype:
            node = graph.apply(elementwise.where(node.dtype), mask, node, target._read())
        write_result(target, node, self._function.__name__)
        return as_given(target)


def _as_function(target: Any) -> FunctionType:
    """A callable such as `math.erf` has no code to read, so a call of it is compiled."""
    if isinstance(target, FunctionType):
        return target

    function: Any = target
    first: tuple[Any, ...] = ()
    if isinstance(target, MethodType):
        function, first = target.__func__, (target.__self__,)
    elif isinstance(target, functools.partial) and not target.keywords:
        function, first = target.func, target.args

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*first, *args, **kwargs)

    call.__name__ = call.__qualname__ = getattr(target, "__name__", type(target).__name__)
    call.__doc__ = target.__doc__
    return call  # type: ignore[return-value]


def _parsed(given: Sequence[Any]) -> list[tuple[tuple[DType, ...], DType | None]]:
    if not given:
        return []
    from clarray._loops import signatures

    found = list(map(signatures.parse, given))
    if not all(map(signatures.is_of_numbers, found)):
        raise TypeError("the signatures of vectorize have only numbers: use guvectorize for a function of arrays")
    return [(tuple(x.dtype for x in each.arguments if x), each.result and each.result.dtype) for each in found]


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
    identity: Any = None,
    fastmath: Any = False,
    **others: Any,
) -> Any:
    """Compile a function of numbers into an elementwise operation on arrays.

    Use it bare, or with Numba-style signatures such as `["float64(float64, int32)"]`. `otypes` fixes the
    results' types and `doc` the docstring, as in NumPy. `identity` is where `.reduce` starts, and `fastmath=True`
    fuses `a * b + c`. Numba's `target`, `nopython` and `cache` are accepted, and ask for what
    always holds: the function is compiled, kept on disk, and run in parallel on the configured device.

    NumPy's `excluded` and `signature` are host fallbacks. So is a function that cannot be compiled, unless it has
    Numba-style signatures: then it raises `UnsupportedError`.
    """
    check_options("vectorize", others, target, identity)

    def decorate(function: Any, given: Sequence[Any]) -> Any:
        if not callable(function):
            raise TypeError(f"vectorize takes a function, not {function!r}")
        is_numeric = otypes is None or all(np.dtype(each).kind in "biufc" for each in otypes)
        if not given and (excluded or signature or not is_numeric):
            return _on_host(np.vectorize(function, otypes, doc, excluded=excluded, signature=signature))
        if excluded or signature:
            raise TypeError("vectorize takes `excluded` and `signature` only without Numba-style signatures")
        if otypes is not None and not len(otypes):
            raise ValueError("otypes must name a type for each result")
        types = None if otypes is None else tuple(map(dtypes.native, otypes))
        result = types[0] if types and len(types) == 1 else types
        vectorized = _Vectorized(_as_function(function), _parsed(given), result, identity, fastmath)
        vectorized.__doc__ = doc or function.__doc__
        return vectorized

    if callable(function_or_signatures) and not hasattr(function_or_signatures, "return_type"):
        return decorate(function_or_signatures, ())
    given = function_or_signatures if isinstance(function_or_signatures, list | tuple) else [function_or_signatures]
    return functools.partial(decorate, given=given)


vectorize.__module__ = "clarray"
