"""The functions, attributes and methods that a kernel can hold."""

import inspect
from functools import cache

import numpy as np

from clarray.ops.loops.frontend.composites import Rows, Table
from clarray.ops.loops.frontend.library import algorithms as algorithms
from clarray.ops.loops.frontend.library import compositions as compositions
from clarray.ops.loops.frontend.library import creation as creation
from clarray.ops.loops.frontend.library import lists as lists
from clarray.ops.loops.frontend.library import random as random
from clarray.ops.loops.frontend.library import reductions as reductions
from clarray.ops.loops.frontend.library import scalars as scalars
from clarray.ops.loops.frontend.library import sequences as sequences
from clarray.ops.loops.frontend.library import shapes as shapes
from clarray.ops.loops.frontend.library import statistics as statistics
from clarray.ops.loops.frontend.library import tables as tables
from clarray.ops.loops.frontend.library.table import FUNCTIONS
from clarray.ops.loops.frontend.library.table import dtype_named_by as dtype_named_by
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import ARRAYS, NUMBERS, Library, List, Listed, Value, describe

_PROPERTIES = {"T": "transpose", **{name: name for name in ("flat", "shape", "size", "ndim")}}
_METHODS = {"sort": "ndarray.sort", "partition": "ndarray.partition", "conj": "conjugate", "tolist": "builtins.list"}
_READERS = ("list.copy", "list.count", "list.index", "list.__eq__")
_signature = cache(inspect.signature)


def call(t: Statements, function: Library, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    name = function.name
    args = args if name == "builtins.isinstance" else (*function.bound, *map(t.present, args))
    keywords = {keyword: t.present(value) for keyword, value in keywords.items()}
    if name.startswith(("list.", "heapq.")) and name not in _READERS and args and not isinstance(args[0], List):
        t.decline(f"`{name}` of {describe(args[0])} that the function has not made for itself")
    if (found := FUNCTIONS.get(name)) is None:
        if name.startswith(("builtins.", "math.", "cmath.", "stdlib.", "dict.", "set.", "heapq.", "typed.", "numba.")):
            t.refuse(f"a call of `{name.partition('.')[2]}`", "call it outside the compiled function")
        t.decline(f"`{name}`")
    try:
        _signature(found).bind(t, *args, **keywords)
    except TypeError:
        t.decline(f"`{name.removeprefix('builtins.')}` with these arguments")
    result = found(t, *args, **keywords)
    return t.copy(result) if isinstance(result, Rows) else result  # as from `asarray`


def attribute(t: Statements, owner: Value, name: str) -> Value:
    if isinstance(owner := t.present(owner), Table):
        if t.frame.is_library and name in vars(owner):
            return getattr(owner, name)
        return Library(f"{'set' if owner.values is None else 'dict'}.{name}", (owner,))
    if isinstance(owner, Rows) and hasattr(list, name):
        t.decline(f"`{name}` of a list of lists")
    if isinstance(owner, ARRAYS + NUMBERS):
        dtype = owner.dtype if isinstance(owner, ARRAYS) else t.number(owner).dtype
        if name in ("dtype", "itemsize"):
            return dtype if name == "dtype" else t.literal(dtype.itemsize)
        if name in ("real", "imag"):
            return t.component(owner, int(name == "imag"))
        if name not in _PROPERTIES and not callable(getattr(np.ndarray, name, None)):
            t.decline(f"`{name}`")
        return t.call(_PROPERTIES[name], owner) if name in _PROPERTIES else Library(_METHODS.get(name, name), (owner,))
    if isinstance(owner, List | Listed):
        return Library(f"list.{name}", (owner,))
    if isinstance(owner, Library):
        return Library(f"{owner.name}.{name}")
    if isinstance(owner, tuple):
        if name not in getattr(owner, "_fields", ()):
            raise TypeError(f"{describe(owner)} has no attribute `{name}` that can be compiled")
        return getattr(owner, name)
    return t.module_attribute(owner, name)
