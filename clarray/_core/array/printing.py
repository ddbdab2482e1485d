"""Arrays as text, in NumPy's format, from only the elements that are shown."""

import numpy as np

from clarray._core.values.handle import Handle
from clarray.backends import runtime
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.layout import Layout


def shown(array: Handle) -> tuple[HostArray, bool]:
    """An array that prints as `array` does, and whether it stands for a larger one."""
    settings = np.get_printoptions()
    edge = settings["edgeitems"]
    if array.size <= settings["threshold"] or edge < 1:
        return runtime.fetch(array._read()), False
    runtime.evaluate([array._root._value])
    offset, shape, strides = array._where()
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(shape, strides, strict=True):
        axes += [(2, (extent - edge) * stride), (edge, stride)] if extent > 2 * edge else [(extent, stride)]
    ends = array._view(Layout(offset, tuple(n for n, _ in axes), tuple(s for _, s in axes)))
    values = runtime.fetch(ends._read()).reshape([min(extent, 2 * edge) for extent in shape])
    for axis, extent in enumerate(shape):
        if extent > 2 * edge:  # one more in the middle, for NumPy to leave out
            values = np.insert(values, edge, 0, axis)
    return values, True


def text(array: Handle) -> str:
    values, is_summary = shown(array)
    return np.array2string(values, threshold=0) if is_summary else str(values)


def representation(array: Handle) -> str:
    values, is_summary = shown(array)
    if not is_summary:
        return "Array" + repr(values).removeprefix("array")
    body = np.array2string(values, separator=", ", prefix="Array(", suffix=",", threshold=0)
    dtype = "" if array.dtype.name in ("bool", "int64", "float64", "complex128") else f", dtype={array.dtype}"
    start, end = f"Array({body},", f"shape={array.shape}{dtype})"
    fits = len(start.rpartition("\n")[2]) + 1 + len(end) <= np.get_printoptions()["linewidth"]
    return start + (" " if fits else "\n" + " " * len("Array(")) + end
