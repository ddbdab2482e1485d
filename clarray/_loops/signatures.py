"""Numba's ways to write signatures and options."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from clarray import types
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.loops.frontend.environment import Declared, Options, Signature

_CONTAINERS = ("Tuple", "UniTuple", "List", "ListType", "Optional", "optional", "Omitted")


def _from_text(node: ast.expr) -> Any:
    """Only names of types are looked up, so the text is never run."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name) if name in (*types.__all__, "bool") and name != "from_dtype":
            return getattr(types, name, types.boolean)
        case ast.Name(name):
            return types.from_dtype(dtypes.native("float32" if name == "float_" else name))
        case ast.Subscript(kind, axes):
            return _from_text(kind)[(slice(None),) * len(axes.elts) if isinstance(axes, ast.Tuple) else slice(None)]
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in _CONTAINERS:
            return types.UniTuple(types.void, 0)
        case ast.Call(ast.Name("Array"), [kind, ast.Constant(int(ndim)), *_]):
            return types.Array(_from_text(kind), ndim, "A")
        case ast.Call(result, arguments):
            return _from_text(result)(*map(_from_text, arguments))
        case ast.Tuple(items):
            return tuple(map(_from_text, items))
    raise TypeError(f"`{ast.unparse(node)}` is no type")


def _read(text: str) -> Any:
    arguments, _, result = (part.strip() for part in text.partition("->"))
    return _from_text(ast.parse(result + arguments, mode="eval").body)


def _declared(kind: Any) -> Declared | None:
    """Of one of NumPy's types, `clarray.types` or Numba's."""
    if isinstance(kind, str):
        return _declared(_read(kind))
    if isinstance(kind, type | np.dtype):
        return Declared(dtypes.native(kind))
    ndim = getattr(kind, "ndim", None)
    name = kind.name if ndim is None else kind.dtype.name
    return Declared(dtypes.native(name), ndim) if name in np.sctypeDict and name != "void" else None


def parse(signature: Any) -> Signature:
    """Read "f8(f8[:], i8)", a tuple of types, or a signature object."""
    try:
        found = _read(signature) if isinstance(signature, str) else signature
        if hasattr(found, "return_type"):
            return Signature(tuple(map(_declared, found.args)), _declared(found.return_type))
        return Signature(tuple(map(_declared, found if isinstance(found, tuple) else [found])), None)
    except (SyntaxError, TypeError, AttributeError) as error:
        advice = "write it like 'float64(float64[:], int64)', or with clarray.types"
        raise TypeError(f"cannot read the signature {signature!r} ({error}): {advice}") from None


def as_text(signature: Signature) -> str:
    def text(each: Declared | None) -> str:
        return (
            "Tuple()" if each is None else str(each.dtype) if each.ndim is None else f"Array({each.dtype}, {each.ndim})"
        )

    return f"{text(signature.result)}({', '.join(map(text, signature.arguments))})"


def of_numbers(arguments: Iterable[DType], result: DType | None) -> Signature:
    return Signature(tuple(map(Declared, arguments)), None if result is None else Declared(result))


def is_of_numbers(signature: Signature) -> bool:
    return all(each and each.ndim is None for each in (*signature.arguments, *filter(None, [signature.result])))


def of_numbas_ufunc(function: Any) -> tuple[Signature, ...]:
    """Those that the user has declared. The ones that Numba has inferred mean nothing."""
    is_numbas = type(function).__name__ == "DUFunc" and type(function).__module__.startswith("numba.")
    codes = function.types if is_numbas and function._frozen else ()
    return tuple(of_numbers(map(dtypes.native, each[:-3]), dtypes.native(each[-1])) for each in codes)


def options_for(
    signatures: Iterable[Any] = (),
    parallel: Any = False,
    fastmath: Any = False,
    error_model: str = "python",
    locals: Mapping[str, Any] | None = None,
) -> Options:
    """Of LLVM's flags in `fastmath`, those count that allow both things that it does here."""
    is_fast = fastmath is True or bool(fastmath and ("fast" in fastmath or {"contract", "reassoc"} <= set(fastmath)))
    declared = {
        name: found.dtype for name, kind in (locals or {}).items() if (found := _declared(kind)) and found.ndim is None
    }
    return Options(bool(parallel), is_fast, error_model == "python", tuple(map(parse, signatures)), declared)
