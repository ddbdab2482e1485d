"""NumPy's functions that are short expressions of others, written as the user would. They are inlined."""

import cmath
import math
from typing import Any

import numpy as np

from clarray.ops.loops.frontend.library.table import inlined_as


@inlined_as("isclose")
def isclose(a: Any, b: Any, rtol: float = 1e-05, atol: float = 1e-08) -> Any:
    b = b + 0.0  # a difference of integers may wrap
    return ((np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)) | (a == b)


@inlined_as("allclose")
def allclose(a: Any, b: Any, rtol: float = 1e-05, atol: float = 1e-08) -> Any:
    return np.all(isclose(a, b, rtol, atol))


@inlined_as("nansum")
def nansum(a: Any) -> Any:
    return a[~np.isnan(a)].sum()


@inlined_as("nanmean")
def nanmean(a: Any) -> Any:
    return a[~np.isnan(a)].mean()


@inlined_as("nanmax")
def nanmax(a: Any) -> Any:
    result = a.ravel()[: min(a.size, 1)].max()
    for value in a.ravel():
        result = np.fmax(result, value)
    return result


@inlined_as("nanmin")
def nanmin(a: Any) -> Any:
    result = a.ravel()[: min(a.size, 1)].min()
    for value in a.ravel():
        result = np.fmin(result, value)
    return result


@inlined_as("argwhere")
def argwhere(a: Any) -> Any:
    return np.column_stack(np.nonzero(a))


@inlined_as("polyval")
def polyval(p: Any, x: Any) -> Any:
    result = x * 0 + np.asarray(p)[:0].sum()  # in the type of both
    for coefficient in p:
        result = result * x + coefficient
    return result


@inlined_as("sinc")
def sinc(x: Any) -> Any:
    angle = np.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


@inlined_as("fliplr")
def fliplr(m: Any) -> Any:
    return m[:, ::-1]


@inlined_as("flipud")
def flipud(m: Any) -> Any:
    return m[::-1]


@inlined_as("cmath.rect")
def rect(r: float, phi: float) -> complex:
    return complex(r * math.cos(phi), r * math.sin(phi))


@inlined_as("cmath.polar")
def polar(z: complex) -> tuple[float, float]:
    return abs(complex(z)), cmath.phase(complex(z))
