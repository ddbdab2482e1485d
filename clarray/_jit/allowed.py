"""The allow-list: what a replayed function may use without its code being read.

Each function here gives a result that depends on its arguments alone, and changes nothing but them.
"""

import abc
import argparse
import builtins
import cmath
import collections
import dataclasses
import functools
import itertools
import math
import operator
import sys
import types
import typing
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from clarray._core import control, exchange
from clarray._jit.reflection import package_of
from clarray._numpy import files, host_io
from clarray.backends.base import DeviceInfo

# Modules of clarray, whose functions are allowed along with NumPy's of the same names.
_ARRAY_MODULES = ("", ".blas", ".emath", ".fft", ".lib.stride_tricks", ".linalg", ".special")
# Those that reach files, other libraries' memory, or settings of the process.
_WITH_EFFECTS = {
    *(name for module in (control, exchange, files, host_io) for name in vars(module)["__all__"]),
    "from_array", "from_dlpack", "load_ipython_extension", "seterr", "store",
} - {"asnumpy", "evaluate", "fromiter"}  # fmt: skip
# What clarray has no need to define again.
_MORE_OF_NUMPY = (
    "broadcast_shapes", "dtype", "finfo", "iinfo", "index_exp", "isdtype", "issubdtype", "iterable", "ndenumerate",
    "ndindex", "promote_types", "s_",
)  # fmt: skip
# Modules whose functions give constants, such as factorials and the weights of a quadrature.
_SERIES = ("chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polynomial")
_MATHEMATICS = ("scipy.special", *(f"numpy.polynomial.{name}" for name in _SERIES))
_BUILTINS = (
    abs, all, any, ascii, bin, bool, bytearray, bytes, callable, chr, complex, dict, divmod, enumerate, filter, float,
    format, frozenset, hash, hex, int, isinstance, issubclass, iter, len, list, map, max, min, next, object, oct, ord,
    pow, range, repr, reversed, round, set, slice, sorted, str, sum, super, tuple, zip,
)  # fmt: skip
_LIBRARY = (
    abc.ABC, abc.ABCMeta, *argparse.Namespace.__mro__, dataclasses.asdict, dataclasses.astuple, dataclasses.fields,
    dataclasses.is_dataclass, functools.partial, functools.reduce, types.NoneType, typing.Any, typing.Generic,
    typing.Protocol, type(typing.Protocol),
)  # fmt: skip

# Those classes whose objects have no state but their items and attributes.
_DATA_CLASSES = frozenset((
    bytearray, dict, frozenset, list, set, tuple, collections.OrderedDict, collections.defaultdict,
    collections.deque, types.MappingProxyType, types.SimpleNamespace,
))  # fmt: skip

# These are allowed too, but reach attributes that the code need not name.
ANY_ATTRIBUTE = (delattr, getattr, hasattr, setattr, vars, operator.attrgetter, operator.methodcaller)
ANY_ATTRIBUTE_NAMES = frozenset(("__delattr__", "__dict__", "__getattribute__", "__setattr__"))
# And these reach the class of an object, and so its constructor.
ANY_CLASS = (type, dataclasses.replace)
# These tell a NumPy array from its device copy.
NEED_NUMPYS_ARRAY = (np.asanyarray, np.asarray, np.ascontiguousarray, np.asfortranarray, np.ndarray, np.require)
# And these can, if it is not in C order as that is: by which of them are views, or by the order of the elements.
SEE_LAYOUT = frozenset(("flags", "flatten", "ravel", "reshape", "strides"))

# Methods of arrays that reach files or raw memory, and ways into the interpreter's own state.
FORBIDDEN_ATTRIBUTES = frozenset((
    "__base__", "__bases__", "__builtins__", "__closure__", "__code__", "__globals__", "__mro__", "__self__",
    "__subclasses__", "__traceback__", "ctypes", "dump", "gi_frame", "tofile",
))  # fmt: skip

_CONSTANT_TYPES = frozenset((
    bool, bytes, complex, float, int, object, range, str, types.EllipsisType, types.GenericAlias, types.NoneType,
    types.NotImplementedType, types.UnionType, np.finfo, np.iinfo, DeviceInfo,
    *(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDGSUmM"),
))  # fmt: skip


def _array_functions() -> Iterator[Any]:
    for suffix in _ARRAY_MODULES:
        ours, theirs = import_module(f"clarray{suffix}"), np
        for part in suffix.split(".")[1:]:
            theirs = getattr(theirs, part, np)
        for name, value in list(vars(ours).items()):
            if not name.startswith("_") and name not in _WITH_EFFECTS:
                yield value
                found = vars(theirs).get(name)
                yield found.__wrapped__ if is_our_wrapper(found) else found  # type: ignore[union-attr]


@functools.cache
def _table() -> dict[int, Any]:
    modules = (cmath, itertools, math, operator)
    values = (
        *(each for each in _array_functions() if package_of(each) in ("builtins", "clarray", "numpy")),
        *(each for module in modules for name, each in vars(module).items() if not name.startswith("_")),
        *(each for each in vars(builtins).values() if isinstance(each, type) and issubclass(each, BaseException)),
        *(vars(np)[name] for name in _MORE_OF_NUMPY if name in vars(np)),
        *_BUILTINS, *_LIBRARY, *_DATA_CLASSES, *ANY_ATTRIBUTE, *ANY_CLASS,
    )  # fmt: skip
    return {id(each): each for each in values if not isinstance(each, types.ModuleType)}


def is_our_wrapper(value: Any) -> bool:
    """Whether this is what `jit`, `vectorize` or `dropin` makes of a function."""
    return (
        package_of(value) == "clarray"
        and type(value) is not types.FunctionType
        and ("__wrapped__" in getattr(value, "__dict__", ()))
    )


def is_constant(value: Any) -> bool:
    """Whether it cannot change, and leads to nothing else."""
    kind = type(value)
    return kind in _CONSTANT_TYPES or issubclass(kind, np.dtype) or kind.__module__ == "typing"


def holds_only_data(compiled_class: type) -> bool:
    return compiled_class in _DATA_CLASSES or compiled_class in _CONSTANT_TYPES or compiled_class is typing.Generic


def _is_public_in(function: Any, module: str) -> bool:
    return getattr(sys.modules.get(module), "__dict__", {}).get(function.__name__) is function


def is_allowed(value: Any) -> bool:
    if id(value) in _table() or package_of(value) == "enum":
        return True
    if type(value) is np.ufunc:  # others, as from `frompyfunc`, can hide any code
        return _is_public_in(value, "numpy") or _is_public_in(value, "scipy.special")
    if type(value) is types.FunctionType:
        if str(value.__module__).startswith("clarray.scipy.linalg.") and _is_public_in(value, "clarray.scipy.linalg"):
            return True  # found by name, since importing it imports SciPy. Its host fallbacks have no submodule
        is_mathematics = any(_is_public_in(value, module) for module in _MATHEMATICS)
        return is_mathematics and package_of(value) in ("numpy", "scipy") and value.__name__ not in ("geterr", "seterr")
    is_class = issubclass(type(value), type) and value is not np.dtype("M").type  # which knows "now"
    return (
        is_class
        and issubclass(value, BaseException | np.dtype | np.generic)
        and package_of(value) in ("clarray", "numpy")
    )
