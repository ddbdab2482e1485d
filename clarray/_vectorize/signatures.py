"""Numba's ways to write a signature, and the choice among several."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clarray._vectorize.kinds import Value, bounds_of, fits, is_integer, is_weak, storage
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType

_ALIASES = {"boolean": "bool", "b1": "bool", "float_": "float32"}


class Signature(NamedTuple):
    arguments: tuple[DType, ...]
    result: DType | None


def _dtype(name: Any) -> DType:
    return dtypes.native(_ALIASES.get(str(name).strip(), str(name).strip()) if not isinstance(name, type) else name)


def _is_lossless(value: Value, dtype: DType) -> bool:
    if storage(value.kind).kind in "iu" and dtype.kind in "iu":
        return fits(bounds_of(value), dtype)
    if value.bounds and dtype.kind in "fc" and max(map(abs, value.bounds)) <= 2 ** (np.finfo(dtype).nmant + 1):
        return True
    return bool(
        np.result_type(value.kind(0), dtype) == dtype if is_weak(value.kind) else np.can_cast(value.kind, dtype)
    )


def first_lossless(signatures: Sequence[Signature], arguments: Sequence[Value]) -> Signature | None:
    return next((each for each in signatures if all(map(_is_lossless, arguments, each.arguments))), None)


def last_of_same_kind(signatures: Sequence[Signature], arguments: Sequence[Value]) -> Signature | None:
    """For a call inside a compiled function, whose values may have become wider than the user's types."""

    def accepts(value: Value, dtype: DType) -> bool:
        return (is_integer(value.kind) and dtype.kind in "iu") or np.can_cast(value.kind, dtype, "same_kind")

    return next((each for each in signatures[::-1] if all(map(accepts, arguments, each.arguments))), None)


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
