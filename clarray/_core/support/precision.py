"""The exceptions to `float64="float32"`: integers, and the double-precision arrays that exist already, stay exact."""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, cast

import numpy as np

from clarray.backends.support import options
from clarray.ops.ir import dtypes

Function = TypeVar("Function", bound=Callable[..., Any])


def double_if(is_needed: bool) -> AbstractContextManager[Any]:
    """A block in which float64 means float64."""
    if is_needed and dtypes.wants_single():
        return options.Change({"float64": "float64"}, is_for_a_block=True)
    return nullcontext()


def updating(outs: Iterable[object], inputs: Iterable[object]) -> AbstractContextManager[Any]:
    """A block for `x += y`, in which a double-precision `x` of NumPy's is not rounded."""
    updated = (out for out in outs if isinstance(out, np.ndarray) and any(out is each for each in inputs))
    return double_if(dtypes.wants_single() and any(dtypes.is_double(out.dtype) for out in updated))


def exact_for_integers(function: Function) -> Function:
    """For a function that works in floating point, and converts its result to its parameter `dtype`."""
    place = list(inspect.signature(function).parameters).index("dtype")

    @functools.wraps(function)
    def exact(*args: Any, **kwargs: Any) -> Any:
        dtype = args[place] if place < len(args) else kwargs.get("dtype")
        with double_if(dtype is not None and np.dtype(dtype).kind in "iu"):
            return function(*args, **kwargs)

    return cast(Function, exact)
