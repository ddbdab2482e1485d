"""The elementwise operations of `scipy.special`, with its types."""

import importlib
from functools import cache
from typing import Any

import numpy as np

from clarray.ops.ir.dtypes import FLOAT32, FLOAT64, DType
from clarray.ops.ir.elementwise import TRANSCENDENTAL, Map

_CODE = {
    "erf": "erf({0})",
    "erfc": "erfc({0})",
    "expit": "1 / (1 + exp(-{0}))",
    "gamma": "gamma_{t}({0})",
    "gammaln": "gammaln_{t}({0})",
    "logit": "logit_{t}({0})",
}


def in_scipy(name: str) -> Any:
    """Importing SciPy takes a while, so it waits until the host has to compute."""
    return getattr(importlib.import_module("scipy.special"), name)


@cache
def result_type(name: str, dtype: DType) -> DType:
    """SciPy's versions differ on the types narrower than float32, so it is asked about those."""
    if dtype.itemsize >= 4:
        return FLOAT32 if dtype == FLOAT32 else FLOAT64
    return FLOAT32 if in_scipy(name)(np.ones(1, dtype)).dtype == FLOAT32 else FLOAT64


@cache
def loop(name: str, dtype: DType) -> Map:
    code = _CODE[name]
    library = "special" if "_{t}" in code else ""
    return Map(name, lambda x: in_scipy(name)(x), (dtype,), dtype, code, 2 * TRANSCENDENTAL, library)
