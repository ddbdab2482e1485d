"""The methods by which an array's values leave the device: for Python's numbers, NumPy and DLPack."""

import math
import operator
from typing import Any

from clarray._core.indexing.index_arrays import count_true
from clarray._core.interop.libraries import apparent_class, copy_for
from clarray._core.values.handle import Handle
from clarray._core.values.loans import may_change
from clarray._core.values.orders import is_fortran
from clarray.backends import runtime
from clarray.backends.runtime import file_writing
from clarray.backends.support import frames, hdf5_lock
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import Reduce

_DLPACK_CPU = (1, 0)


def _asked_for_any(node: Node) -> Node | None:
    """The mask, if `node` is a pending `mask.any()`."""
    op, inputs = node.op, node.inputs
    is_any = type(op) is Reduce and op.combine.label == "logical_or" and node.size == 1
    return inputs[0] if is_any and inputs else None


class Convertible(Handle):
    __slots__ = ()
    __class__ = property(apparent_class, vars(object)["__class__"].__set__)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a clarray array lives on the device, so NumPy cannot have it without a copy")
        with hdf5_lock.behind(runtime.lock):
            values = runtime.fetch(self._read()) if copy else copy_for(self, frames.caller())
        return values if dtype is None else values.astype(dtype, copy=False)

    def to_numpy(self) -> HostArray:
        """A copy on the host. matplotlib looks for this method, and without it takes a matrix for a list of rows."""
        return self.__array__()

    def __bytes__(self) -> bytes:
        return bytes(self.__index__()) if self._is_scalar and self.dtype.kind in "iu" else self.tobytes()

    def tolist(self) -> Any:
        """The values as nested lists of Python's numbers."""
        return runtime.fetch(self._read()).tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The bytes of the elements, in this order."""
        return self.__array__().tobytes("F" if order == "A" and is_fortran(self) else order)

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the bare elements to a file: as bytes or, with `sep`, as text."""
        file_writing.write_elements(self._read(), fid, sep, format)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Export a copy in host memory."""
        if copy is False:
            raise BufferError("a clarray array lives on the device, so DLPack cannot have it without a copy")
        has_flags = max_version is not None and max_version[0] >= 1  # NumPy sets IS_COPIED only if it copies too
        values = self.__array__()
        return values.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=has_flags or None)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _DLPACK_CPU

    def _only_element(self, complaint: str, error: type[Exception] = TypeError) -> HostArray:
        if self.size != 1:
            raise error(complaint)
        return runtime.fetch(self._read()).reshape(())

    def _as_number(self) -> HostArray:
        return self._only_element("only arrays with one element can be converted to Python scalars")

    def __bool__(self) -> bool:
        node = self._read()
        if node.op is SCALAR:
            return bool(node.value)
        if node.shape and node.size != 1:
            amount = "more than one element" if node.size else "no elements"
            raise ValueError(f"The truth value of an array with {amount} is ambiguous. Use a.any() or a.all()")
        if (mask := _asked_for_any(node)) is not None and not may_change(mask):
            return count_true(mask) > 0  # at the same cost, and `x[mask]`, which often follows, need not wait again
        return bool(runtime.fetch(node))

    def __int__(self) -> int:
        return int(self._as_number())

    def __float__(self) -> float:
        return float(self._as_number())

    def __complex__(self) -> complex:
        return complex(self._as_number())

    def __index__(self) -> int:
        if self.shape or (node := self._read()).dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(node.value if node.op is SCALAR else runtime.fetch(node))

    def __round__(self, ndigits: int | None = None) -> Any:
        number: Any = self._as_number()[()]
        return round(number.item()) if ndigits is None else round(number, ndigits)

    def __trunc__(self) -> int:
        return math.trunc(self._as_number().item())  # type: ignore[no-any-return]

    def __floor__(self) -> int:
        return math.floor(self._as_number().item())  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self._as_number().item())  # type: ignore[no-any-return]

    def is_integer(self) -> bool:
        """Whether the only element is a whole number."""
        return float(self).is_integer()

    def as_integer_ratio(self) -> Any:
        """The only element as an exact fraction: its numerator and denominator."""
        return self._as_number().item().as_integer_ratio()
