"""What to compile for a call of another Python function."""

from types import FunctionType
from typing import Any, NamedTuple

from clarray._vectorize.signatures import Signature, parse
from clarray.ops.ir.dtypes import DType

# The modules of decorators that change only how fast a function is.
_TRANSPARENT = ("clarray._jit", "functools")
_LIBRARIES = ("numpy", "scipy", "clarray")


class Callee(NamedTuple):
    function: FunctionType
    signatures: tuple[Signature, ...] = ()
    result: DType | None = None  # unless the signature has one


def callee_of(target: Any) -> Callee | None:
    """A decorator that is a Python function is compiled like any other. Only those known here are seen through."""
    if isinstance(target, FunctionType):
        is_a_librarys = target.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES
        return None if is_a_librarys else Callee(target)
    module, name = type(target).__module__, type(target).__name__
    if module == "clarray._vectorize":
        found: Callee = target._callee
        return found
    if (inner := getattr(target, "__wrapped__", None)) is None:
        return None
    if module.startswith(_TRANSPARENT) and name != "partial":
        return callee_of(inner)
    if module == "clarray._loops":
        return None if target._signatures else Callee(inner)
    if not module.startswith("numba.") or not isinstance(inner, FunctionType):
        return None
    # Signatures that Numba has inferred mean nothing, while those that the user declared convert values.
    if name == "DUFunc":
        declared = [f"({','.join(each[:-3])}) -> {each[-1]}".replace("?", "b1") for each in target.types]
        return Callee(inner, tuple(map(parse, declared)) if getattr(target, "_frozen", True) else ())
    if name == "CPUDispatcher" and not target.locals:
        declared = [] if getattr(target, "_can_compile", False) else target.nopython_signatures
        return Callee(inner, tuple(map(parse, declared)))
    return None
