"""What the array API standard has beyond NumPy's classic names."""

from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.interop.device import DeviceLike, creates
from clarray._numpy.creation import asarray
from clarray.backends.base import DeviceInfo
from clarray.backends.runtime import selection
from clarray.ops.ir.dtypes import DType, checked

__all__ = ["__array_api_version__", "__array_namespace_info__", "from_dlpack"]

__array_api_version__ = "2024.12"


class __array_namespace_info__:
    """The standard's inspection functions."""

    __module__ = "clarray"

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> DeviceInfo:
        return selection.current_backend().info

    def devices(self) -> list[DeviceInfo]:
        default = self.default_device()
        return [default] if default.index is None else selection.usable()

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        selection.backend_named(device)
        defaults: Any = np.__array_namespace_info__().default_dtypes()
        return {kind: checked(dtype) for kind, dtype in defaults.items()}

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, DType]:
        selection.backend_named(device)
        return dict(np.__array_namespace_info__().dtypes(kind=kind))


@creates
def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """An array with the values of another library's array.

    They are copied, by way of the host, so `copy=False` is an error.
    """
    if isinstance(x, Array):
        return asarray(x, copy=copy)
    if copy is False:
        raise BufferError("clarray cannot take another library's memory without a copy")
    is_on_host = x.__dlpack_device__()[0] == 1
    return asarray(np.from_dlpack(x, device=None if is_on_host else "cpu"))
