"""NumPy's functions that are short expressions of others, written as the user would. They are inlined."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clarray.ops.loops.frontend.environment import Callee
from clarray.ops.loops.frontend.library.table import FUNCTIONS
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import Value


def isclose(a: Any, b: Any, rtol: float = 1e-05, atol: float = 1e-08) -> Any:
    return ((np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)) | (a == b)


def allclose(a: Any, b: Any, rtol: float = 1e-05, atol: float = 1e-08) -> Any:
    return np.all(isclose(a, b, rtol, atol))


def nansum(a: Any) -> Any:
    return a[~np.isnan(a)].sum()


def nanmean(a: Any) -> Any:
    return a[~np.isnan(a)].mean()


def nanmax(a: Any) -> Any:
    result = a.ravel()[: min(a.size, 1)].max()
    for value in a.ravel():
        result = np.fmax(result, value)
    return result


def nanmin(a: Any) -> Any:
    result = a.ravel()[: min(a.size, 1)].min()
    for value in a.ravel():
        result = np.fmin(result, value)
    return result


def argwhere(a: Any) -> Any:
    return np.column_stack(np.nonzero(a))


def polyval(p: Any, x: Any) -> Any:
    result = x * 0.0
    for coefficient in p:
        result = result * x + coefficient
    return result


def sinc(x: Any) -> Any:
    angle = np.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


def _inlined(function: Callable[..., Any], t: Statements, *args: Value, **keywords: Value) -> Value:
    return t.call_function(Callee(function), args, keywords)


def _register(function: Callable[..., Any]) -> None:
    """With its own parameters after the translator, so that a call with others is left to the graph."""
    own = inspect.signature(function)
    first = inspect.Parameter("t", inspect.Parameter.POSITIONAL_ONLY)
    entry: Any = partial(_inlined, function)
    entry.__signature__ = own.replace(parameters=[first, *own.parameters.values()])
    FUNCTIONS[function.__name__] = entry


for _function in (isclose, allclose, nansum, nanmean, nanmax, nanmin, argwhere, polyval, sinc):
    _register(_function)
