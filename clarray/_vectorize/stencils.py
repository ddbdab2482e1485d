"""`stencil`: a function of an element's neighbours, applied all over an array."""

import functools
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from clarray._core.support import tracebacks
from clarray._loops import pickled
from clarray.ops.loops.errors import DeclinedError
from clarray.ops.loops.parameters import parameters_of


def _checked_neighborhood(neighborhood: Any) -> tuple[tuple[int, int], ...] | None:
    try:
        return None if neighborhood is None else tuple((operator.index(a), operator.index(b)) for a, b in neighborhood)
    except (TypeError, ValueError):
        advice = "a pair of the least and the greatest offset for each axis, as in ((-1, 1),)"
        raise ValueError(f"neighborhood must have {advice}, not {neighborhood!r}") from None


class Stencil:
    """A function under `stencil`."""

    def __init__(
        self, function: FunctionType, neighborhood: Any, cval: Any, standard_indexing: tuple[str, ...]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self.neighborhood = function, neighborhood
        self._cval, self._standard = cval, standard_indexing
        self._parameters = parameters_of(function)
        check_names(list(self._parameters.parameters), standard_indexing)
        if any(each.kind > each.VAR_POSITIONAL for each in self._parameters.parameters.values()):
            raise TypeError(f"a stencil cannot have keyword-only arguments, as {function.__name__} has")

    def __repr__(self) -> str:
        return f"<stencil {self.py_func.__qualname__}>"

    def __reduce__(self) -> Any:
        options = {"neighborhood": self.neighborhood, "cval": self._cval, "standard_indexing": self._standard}
        return pickled(self, self.py_func, functools.partial(stencil, **options))

    def _inlined(self, translator: Any, /, *args: Any, **keywords: Any) -> Any:
        from clarray._vectorize.neighbours import Sweep

        neighborhood, cval = map(translator.constant_for, (self.neighborhood, self._cval))
        return Sweep(self.py_func, neighborhood, cval, self._standard)._inlined(translator, *args, **keywords)

    @functools.cached_property
    def _kernel(self) -> Any:
        from clarray._vectorize.running import Kernel

        def write(translator: Any, out: Any, neighborhood: Any, *args: Any) -> Any:
            return self._inlined(translator, *args, out=out, neighborhood=neighborhood)

        return Kernel(self.py_func, write)

    def __call__(self, *args: Any, out: Any = None, neighborhood: Any = None, **kwargs: Any) -> Any:
        from clarray._vectorize.running import refusal

        try:
            if kwargs or len(args) != len(self._parameters.parameters):
                bound = self._parameters.bind(*args, **kwargs)
                bound.apply_defaults()
                args = bound.args
            return self._kernel(out, _checked_neighborhood(neighborhood), *args, gives_numpy=True)
        except DeclinedError as declined:
            raise refusal(declined) from None
        except tracebacks.BAD_INPUT as error:
            tracebacks.shorten(error)
            raise


def check_names(parameters: Sequence[str], standard_indexing: Sequence[str]) -> None:
    if not parameters or parameters[0] in standard_indexing:
        raise ValueError("the first argument of a stencil must be an array with relative indices")
    if unknown := [name for name in standard_indexing if name not in parameters]:
        raise ValueError(f"standard_indexing names {unknown[0]!r}, which is no argument of the stencil")
    if "out" in parameters:
        raise ValueError("a stencil cannot have an argument named `out`, which is where its result goes")


def stencil(
    func_or_mode: Any = "constant", *, neighborhood: Any = None, cval: Any = None, standard_indexing: Any = ()
) -> Any:
    """Compile a function of an element's neighbours, and run it all over an array, in parallel, as Numba does.

    In the function, `a[0, -1]` is the element to the left. Arrays named in `standard_indexing` have ordinary indices.
    `neighborhood` gives the least and the greatest offset on each axis, and is needed if those depend on the arguments.
    The border, where an offset would leave the array, is set to `cval`. Without one it is 0, or left alone in `out=`.
    """
    if isinstance(func_or_mode, str) and func_or_mode != "constant":
        raise ValueError(f"the only mode of a stencil is 'constant', not {func_or_mode!r}")
    names = (standard_indexing,) if isinstance(standard_indexing, str) else tuple(standard_indexing)
    reach = _checked_neighborhood(neighborhood)

    def decorate(function: Any) -> Stencil:
        if not isinstance(function := getattr(function, "py_func", function), FunctionType):
            raise TypeError(f"stencil can only compile a function written in Python, not {function!r}")
        return Stencil(function, reach, cval, names)

    return decorate if isinstance(func_or_mode, str) else decorate(func_or_mode)


def _made_in_a_compiled_function(
    translator: Any, func_or_mode: Any, neighborhood: Any = None, cval: Any = None, standard_indexing: Any = ()
) -> Any:
    from clarray._vectorize.neighbours import Sweep

    return Sweep(getattr(func_or_mode, "py_func", func_or_mode), neighborhood, cval, standard_indexing)


stencil.__module__ = "clarray"
stencil._inlined = _made_in_a_compiled_function  # type: ignore[attr-defined]
