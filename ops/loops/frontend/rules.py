"""Type rules: all that differs between compiling for `njit` and compiling plain Python and NumPy."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from clarray.ops.ir.elementwise import UFUNCS, Map
from clarray.ops.loops.operands import UINT64

# A dtype; or bool, int, float or complex for a *weak* number, which takes the other operand's precision.
Kind: TypeAlias = Any

WEAK_KINDS: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")


def storage(kind: Kind) -> DType:
    return kind if isinstance(kind, np.dtype) else dtypes.checked(kind)


class Rules:
    """Python's for its own numbers, and NumPy's for the rest. `ops/loops/exact` adds what types alone cannot say."""

    has_weak_numbers = True

    def ufunc(self, name: str, kinds: Sequence[Kind]) -> Map:
        """The loop for a ufunc, or for an operator on arrays."""
        return UFUNCS[name].resolve(tuple(BOOL if kind is bool else kind for kind in kinds))

    def operator(self, name: str, kinds: Sequence[Kind]) -> Map:
        """The loop for an operator on numbers."""
        if all(isinstance(kind, type) for kind in kinds) and not name.startswith("bitwise_"):
            kinds = [int if kind is bool else kind for kind in kinds]
        return self.ufunc(name, kinds)

    def raises_on_zero(self, kinds: Sequence[Kind]) -> bool:
        """Whether dividing such numbers by zero is a ZeroDivisionError."""
        return not any(isinstance(kind, np.dtype) for kind in kinds)

    def joined(self, kinds: Sequence[Kind]) -> Kind:
        """The type of a variable that holds any of these."""
        result = dtypes.promoted(*(kind if isinstance(kind, np.dtype) else kind(0) for kind in kinds))
        is_weak = not any(isinstance(kind, np.dtype) for kind in kinds)
        return WEAK_KINDS[result.kind] if is_weak else result

    def real(self, kind: Kind) -> Kind:
        """The type in which `float` and the functions of `math` take a number."""
        return float


class NumbaRules(Rules):
    """Python's numbers are int64, float64 and complex128. Arithmetic on integers that are no arrays has 64 bits."""

    has_weak_numbers = False

    def ufunc(self, name: str, kinds: Sequence[Kind]) -> Map:
        inexact = [kind for kind in kinds if kind.kind in "fc"]
        if inexact and name != "ldexp":  # an integer takes the other operand's precision
            kinds = [kind if kind.kind in "fc" else inexact[0] for kind in kinds]
        op = super().ufunc(name, kinds)
        is_narrow = all(kind.itemsize <= 2 for kind in kinds)
        if is_narrow and not inexact and op.operands[0].kind == "f":
            return super().ufunc(name, [FLOAT32] * len(kinds))
        return op

    def operator(self, name: str, kinds: Sequence[Kind]) -> Map:
        if any(kind.kind in "fc" for kind in kinds):
            if name == "power" and kinds[0].kind == "f" and kinds[1].kind in "biu":
                kinds = [kinds[0], kinds[0]]
            return UFUNCS[name].resolve((self.joined([FLOAT32 if k == FLOAT16 else k for k in kinds]),) * len(kinds))
        if name == "divide":
            return UFUNCS[name].resolve((dtypes.checked(FLOAT64),) * 2)
        stays_narrow = name == "absolute" or (name in ("invert", "negative") and kinds[0].kind == "u")
        if stays_narrow or (name in _BITWISE and all(kind == BOOL for kind in kinds)):
            return UFUNCS[name].resolve(tuple(kinds))
        if name in COMPARISONS:
            return UFUNCS[name].resolve(tuple(UINT64 if kind == UINT64 else INT64 for kind in kinds))
        deciding = kinds[:1] if name.endswith("_shift") else kinds
        return UFUNCS[name].resolve((UINT64 if all(kind.kind == "u" for kind in deciding) else INT64,) * len(kinds))

    def raises_on_zero(self, kinds: Sequence[Kind]) -> bool:
        return True

    def joined(self, kinds: Sequence[Kind]) -> Kind:
        return reduce(dtypes.promoted, kinds)

    def real(self, kind: Kind) -> Kind:
        return kind if kind.kind == "f" else dtypes.checked(FLOAT64)


NUMPY, NUMBA = Rules(), NumbaRules()
