"""clarray's arrays in other libraries, whose writes must arrive or raise."""

from itertools import islice, takewhile

import numpy as np

from clarray._core.values.handle import Handle
from clarray.backends import runtime
from clarray.backends.host import fallback
from clarray.backends.support import frames
from clarray.backends.support.frames import Frame
from clarray.ops.ir.dtypes import HostArray

# These convert their arguments with functions such as `atleast_1d`, and count on getting NumPy's arrays.
_HOST_LIBRARIES = ("matplotlib", "mpl_toolkits", "pandas", "scipy", "seaborn", "skimage", "statsmodels")
# The usual names of a parameter that is written to.
_OUTPUTS = frozenset(("dest", "destination", "dst", "out", "output"))
_IMAGE_OUTPUTS = frozenset(("distances", "indices", "output"))
# These work if an array passes for NumPy's. The comments say what they would do otherwise.
_TAKE_LOOKALIKES = {
    "einops._backends": ("is_appropriate_type",),  # refuse it
    "numpy._core._methods": ("_mean", "_std", "_var"),  # leave a sum in `out`
    "pandas.core.common": ("is_bool_indexer",),  # read a mask as positions
    "pandas.core.indexing": ("maybe_convert_ix",),  # assign to pairs of rows and columns, not to their block
    "xarray.core.indexing": ("__init__", "as_indexable"),  # refuse to index by arrays, as `idxmax` does
}
# Here a single number counts as a position only if it passes for NumPy's array of no dimensions.
_XARRAY_KEYS = "Variable._broadcast_indexes.<locals>.<genexpr>"
_DEEPEST_HELPER = 6  # calls, from a library's public function to its conversion


def is_host_library(frame: Frame) -> bool:
    return frame.package in _HOST_LIBRARIES


def _refusal(package: str, name: str) -> TypeError:
    return TypeError(
        f"{package} cannot write to a clarray array: leave `{name}` out, and assign the result to the array"
    )


def _may_write_through(caller: Frame) -> bool:
    """Whether the copy is for NumPy's `as_strided` or `nditer`, whose users write to the array through the result."""
    return (caller.function == "as_strided" and caller.package == "numpy") or caller.is_calling("nditer")


def _begins_sparse_product(caller: Frame) -> bool:
    """One of SciPy's products converts its operand several times, in nested calls too. The first is `other_a`."""
    if caller.function != "_matmul_dispatch" or not caller.module.startswith("scipy.sparse."):
        return False
    return not any(frame.has_variable("other_a") for frame in islice(caller.outwards(), 2) if frame.package == "scipy")


def copy_for(array: Handle, caller: Frame) -> HostArray:
    """The array's values. They are read-only if the caller has the array for its output, so that no write is lost.

    Other copies stay writable, since compiled code often refuses read-only input.
    """
    package, name = caller.package, None
    if package == "scipy" and _begins_sparse_product(caller):
        reason = "takes no device array (those of clarray.scipy.sparse do)"
        fallback.announce("the product with one of SciPy's sparse matrices", reason, through="scipy")
    for frame in islice(caller.outwards(), 0 if package == "clarray" else _DEEPEST_HELPER):
        if frame.package == package and (name := frame.parameter_holding(array, _OUTPUTS)):
            break
    if name in ("out", "output") and package in _HOST_LIBRARIES:  # a `dst` there may be the points to map to
        raise _refusal(package, name)
    values = runtime.fetch(array._read())
    if name or _may_write_through(caller):
        values.flags.writeable = False
    return values


def _assigns_to_a_series(frame: Frame) -> bool:
    """A series looks for a missing label once more before it adds a row, and then finds it."""
    if frame.function != "__setitem__":
        return False
    target = frame.variable("self")
    return getattr(target.obj if frame.module == "pandas.core.indexing" else target, "ndim", None) == 1


def apparent_class(array: Handle) -> type:
    """`Array.__class__`, which `isinstance` reads when the array's type does not match.

    It serves code that tests for NumPy's array, and would fail or silently go wrong with any other.
    """
    if frames.is_internal_call():
        return type(array)
    caller = frames.caller()
    module = caller.module
    if caller.function in _TAKE_LOOKALIKES.get(module, ()) and not array._is_scalar:
        return np.ndarray
    if module == "xarray.core.variable" and caller.qualified_name == _XARRAY_KEYS and not array.shape:
        return np.ndarray
    if module.startswith("scipy.ndimage.") and (name := caller.parameter_holding(array, _IMAGE_OUTPUTS)):
        raise _refusal("scipy", name)  # it would pass over the array, and return a new one
    if module == "abc" and array._is_scalar and frames.caller(2).qualified_name == "RangeIndex.get_loc":
        # It is about to report that it has no such label, whereupon a table would get a second row or column.
        calls = takewhile(lambda frame: frame.package == "pandas", frames.caller(2).outwards())
        if not any(map(_assigns_to_a_series, calls)):
            raise TypeError("pandas cannot look up a clarray number as a label: pass `number.item()`")
    return type(array)


def refuse_shuffle(caller: Frame) -> None:
    """For an assignment of one part of an array to another. NumPy's `shuffle` swaps rows as if they were copies.

    It is compiled and has no frame, so it shows as a caller that is in a call, and not in an assignment.
    """
    if caller.may_be_calling("shuffle"):
        raise TypeError("NumPy's shuffle would repeat rows of a clarray array: use clarray.random's")
