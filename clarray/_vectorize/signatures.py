"""Numba's ways to write a signature."""

import re
from typing import Any, NamedTuple

from clarray.ops import dtypes
from clarray.ops.dtypes import DType

_ALIASES = {"boolean": "bool", "b1": "bool", "float_": "float32"}


class Signature(NamedTuple):
    arguments: tuple[DType, ...]
    result: DType | None


def _dtype(name: Any) -> DType:
    return dtypes.checked(_ALIASES.get(str(name).strip(), str(name).strip()) if not isinstance(name, type) else name)


def parse(signature: Any) -> Signature:
    """Read "float64(float64, int32)", "(f8, i4)", a tuple of types, or one of Numba's signature objects."""
    try:
        if isinstance(signature, tuple):
            return Signature(tuple(map(_dtype, signature)), None)
        if match := re.fullmatch(r"\s*(\w*)\s*\(([^()]*)\)\s*(?:->\s*(\w+))?\s*", str(signature)):
            result = match[1] or match[3]
            arguments = tuple(_dtype(name) for name in match[2].split(",") if name.strip())
            return Signature(arguments, _dtype(result) if result else None)
    except TypeError as error:
        raise TypeError(f"cannot read the signature {signature!r}: {error}") from None
    raise TypeError(f"cannot read the signature {signature!r}: write it like 'float64(float64, int32)'")
