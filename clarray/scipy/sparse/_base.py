"""What all formats share: attributes, conversions, and the way to SciPy's methods."""

import functools
from collections.abc import Callable, Container, Sequence
from math import prod
from types import GenericAlias
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from clarray._core.array import Array
from clarray._core.interop.host import to_host
from clarray._core.support.namespace import unguarded as xp
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType, Shape
from clarray.scipy._fallbacks import HasTwinInSciPy, run_in_scipy
from clarray.scipy.sparse._arguments import LeftToSciPy, check_dtype, checked_shape, is_integer, is_scipys, or_else
from clarray.scipy.sparse._patterns import Coordinates, Grouping, flat_positions, snapshot, take, version
from clarray.scipy.sparse._rows import Rows

CLASSES: dict[tuple[str, bool], Any] = {}  # by format, and whether it is a `*_matrix`

_PICKLE_FORMAT = 1
_ARRAYS = ("data", "indices", "indptr", "offsets")
_IN_PLACE = ("__setitem__", "eliminate_zeros", "resize", "set_shape", "setdiag", "sort_indices", "sum_duplicates")
_TITLES = {"coo": "COOrdinate", "csc": "Compressed Sparse Column", "csr": "Compressed Sparse Row", "dia": "DIAgonal"}

or_in_scipy = or_else(lambda method, args, kwargs: args[0]._in_scipy(method.__name__, *args[1:], **kwargs))


def issparse(x: Any) -> bool:
    """Whether `x` is a sparse array or matrix, of clarray's or of SciPy's."""
    return isinstance(x, Sparse) or is_scipys(x)


def from_scipy(x: Any) -> Any:
    """Our twin of one of SciPy's sparse arrays, if we have its format and type, and else `x` itself."""
    kind = CLASSES.get((x.format, isinstance(x, scipy.sparse.spmatrix))) if is_scipys(x) else None
    return kind(x) if kind and dtypes.is_supported(x.dtype) else x


def on_device(x: Any) -> Any:
    """A sparse array of any format as one of ours."""
    if isinstance(x, Sparse):
        return x
    is_matrix = isinstance(x, scipy.sparse.spmatrix)
    if (x.format, is_matrix) not in CLASSES:
        x = x.tocsr()
    kind = CLASSES[x.format, is_matrix]
    return kind._of_parts(kind._parts_of(x), x.shape, None)


def require_matrices(*arrays: "Sparse") -> None:
    if any(len(each._shape) != 2 for each in arrays):
        raise LeftToSciPy


class Sparse(HasTwinInSciPy):
    """A format has public arrays that users may change at any time, and checks them again when they have."""

    __array_priority__ = 10.1
    __class_getitem__: Any = classmethod(GenericAlias)

    format: ClassVar[str]
    _is_matrix: ClassVar[bool] = False
    _ranks: ClassVar[Container[int]] = (2,)

    data: Array
    maxprint = 50
    _shape: Shape
    _reordered: dict[int, tuple[Any, Array]]  # `data` in the order of a grouping. A transpose shares this

    def __init__(
        self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False, *, maxprint: int | None = None
    ) -> None:
        try:
            self._construct(arg1, shape, None if dtype is None else np.dtype(dtype), copy)
        except BAD_INPUT as error:
            shorten(error)
            raise
        if maxprint is not None:
            self.maxprint = maxprint

    def _construct(self, arg1: Any, shape: Any, dtype: DType | None, copy: bool) -> None:
        ranks = (2,) if self._is_matrix else self._ranks
        shape = None if shape is None else checked_shape(shape, ranks)
        if dtype is not None:
            check_dtype(dtype)
        if issparse(arg1):
            source = on_device(arg1)
        elif not isinstance(arg1, tuple):
            source = self._of_dense(arg1, shape, dtype)
        elif len(arg1) in ranks and all(map(is_integer, arg1)):
            extents = checked_shape(arg1, ranks)
            source = self._of_entries([xp.zeros(0, np.int32)] * len(extents), xp.zeros(0, dtype), extents)
        else:
            source = self._of_parts(arg1, shape, dtype)
        checked_shape(source.shape, ranks)
        self._adopt(source.asformat(self.format, copy=copy))
        if dtype is not None:
            self.data = self.data.astype(dtype, copy=False)
        if shape is not None and shape != self._shape:
            if self.format == "dia":  # its padding would become entries
                raise ValueError(f"inconsistent shapes: {shape} != {self._shape}")
            self._shape = shape
            self._check()

    @classmethod
    def _of_dense(cls, values: Any, shape: Shape | None, dtype: DType | None) -> Any:
        if np.isscalar(values) and not cls._is_matrix:
            raise ValueError("scipy sparse array classes do not support instantiation from a scalar")
        dense = as_data(values)
        dense = xp.atleast_2d(dense) if cls._is_matrix else dense
        if cls._is_matrix and cls.format == "coo" and dense.ndim > 2:
            raise TypeError(f"expected 2D array or matrix, not {dense.ndim}D")
        checked_shape(dense.shape, (2,) if cls._is_matrix else cls._ranks)
        if shape not in (None, dense.shape) and cls.format in ("coo", "dia"):
            raise ValueError(f"inconsistent shapes: {shape} != {dense.shape}")
        kept = xp.flatnonzero(dense)
        data = snapshot(take(dense.ravel(), kept), dtype and dtypes.checked(dtype))
        return cls._of_entries(coordinates_of(kept, dense.shape), data, dense.shape)

    @classmethod
    def _of_entries(cls, coords: Sequence[Array], data: Array, shape: Shape) -> Any:
        """In COO format, for indices that need no check."""
        return CLASSES["coo", cls._is_matrix]._of(Coordinates(coords, shape), data)

    @classmethod
    def _of_rows(cls, rows: Rows, format: str = "csr") -> Any:
        """In CSC format it is the transpose of `rows`."""
        return CLASSES[format, cls._is_matrix]._of(rows.pattern, snapshot(rows.values))

    def _adopt(self, other: "Sparse") -> None:
        vars(self).update(vars(other))

    # Each format defines these.

    @classmethod
    def _of_parts(cls, parts: tuple[Any, ...], shape: Shape | None, dtype: DType | None) -> Any:
        """What the constructor makes of a tuple of arrays, in any format."""
        raise NotImplementedError

    @staticmethod
    def _parts_of(x: Any) -> tuple[Any, ...]:
        """That tuple, of one of ours or of SciPy's in this format."""
        raise NotImplementedError

    def _check(self) -> Any:
        """Raise SciPy's error if the arrays are malformed."""
        raise NotImplementedError

    def _with_data(self, data: Array) -> Self:
        """A copy with other values in the same places."""
        raise NotImplementedError

    def _transposed(self) -> Any:
        raise NotImplementedError

    def _rows(self) -> Rows:
        """The entries by rows. Several may have one place."""
        raise NotImplementedError

    def _columns(self) -> Rows:
        """Those of the transpose."""
        rows: Rows = self._transposed()._rows()
        return rows

    def _factor(self, is_transposed: bool) -> Rows:
        """The entries that a product with a dense array multiplies."""
        return self._columns() if is_transposed else self._rows()

    def _entries(self) -> tuple[tuple[Array, ...], Array]:
        """Coordinates and values."""
        pattern, values = self._rows()
        return (pattern.rows(), pattern.indices)[-self.ndim :], values

    def _canonical(self) -> Rows:
        return self._rows().canonical()

    def _summed(self) -> Self:
        """An equal array with at most one entry in each place."""
        return self

    def _as_factor(self) -> Self:
        """Duplicates in COO format add up in their own type, where two Trues are one, before a product widens it."""
        return self._summed() if self.format == "coo" and self.dtype.kind in "biu" else self

    def _in_order_of(self, grouping: Grouping, values: Array, source: Array) -> Rows:
        """`values`, which follow from `source`, are gathered once for as long as that stays the same."""
        key, known = version(source), self._reordered.get(id(grouping))
        if known is None or known[0] != key:
            known = self._reordered[id(grouping)] = key, take(values, grouping.order)
        return Rows(grouping.pattern, known[1])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("data", "indices", "indptr") and type(value) is not Array:
            value = xp.asarray(value)
        if name == "data":
            check_dtype(value.dtype)
        object.__setattr__(self, name, value)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros among them."""
        return len(self._entries()[1])

    @property
    def size(self) -> int:
        return self.nnz

    @property
    def T(self) -> Any:
        return self._transposed()

    @or_in_scipy
    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        """The transpose. Unless `copy`, it shares this array's values."""
        if axes is not None and not (isinstance(axes, tuple) and axes == tuple(range(self.ndim))[::-1]):
            if self.format == "coo" and not self._is_matrix:
                raise LeftToSciPy
            raise ValueError(
                "Sparse arrays/matrices do not support an 'axes' parameter because swapping dimensions is the only "
                "logical permutation."
            )
        return (self.copy() if copy else self)._transposed()

    def copy(self) -> Self:
        """A copy, which costs nothing until either is written to."""
        return self._with_data(snapshot(self.data))

    @or_in_scipy
    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Self:
        """The entries in another type."""
        check_dtype(np.dtype(dtype))
        if (data := self.data.astype(dtype, casting=casting, copy=False)) is self.data:
            return self.copy() if copy else self
        return self._with_data(data)._summed()

    @or_in_scipy
    def reshape(self, *shape: Any, order: str = "C", copy: bool = False) -> Any:
        """The same elements under another shape, in COO format."""
        if not shape:
            raise TypeError("function missing 1 required positional argument: 'shape'")
        if order not in ("C", "F"):
            raise ValueError("'order' must be 'C' or 'F'")
        if prod(self._shape) >= 2**63:
            raise LeftToSciPy
        stand_in = np.broadcast_to(False, self._shape).reshape(*shape)  # NumPy settles an extent of -1
        extents = checked_shape(stand_in.shape, (2,) if self._is_matrix else range(1, 65))
        if extents == self._shape:
            return self.copy() if copy else self
        (coords, data), way = self._entries(), 1 if order == "C" else -1
        coords = coordinates_of(flat_positions(coords[::way], self._shape[::way]), extents[::way])[::way]
        return self._of_entries(coords, snapshot(data) if copy else data, extents)

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """In this format. "bsr", "dok" and "lil" give SciPy's own classes, as a host fallback."""
        if format is None or format == self.format:
            return self.copy() if copy else self
        if format not in (*_TITLES, "bsr", "dok", "lil", "array", "dense"):
            raise ValueError(f"Format {format} is unknown.")
        convert = getattr(self, f"to{format}")
        return convert() if format in ("array", "dense") else convert(copy=copy)

    def tocoo(self, copy: bool = False) -> Any:
        """In COO format. Unless `copy`, it may share this array's values."""
        if self.format == "coo":
            return self.copy() if copy else self
        coords, data = self._entries()
        return self._of_entries(coords, data if data is self.data and not copy else snapshot(data), self._shape)

    @or_in_scipy
    def tocsr(self, copy: bool = False) -> Any:
        """In CSR format. Entries of a COO array that have one place are summed."""
        if self.format == "csr":
            return self.copy() if copy else self
        if self.ndim > 2:
            raise ValueError(f"Cannot convert. CSR must be 1D or 2D. Got {self.ndim}D")
        result = self._of_rows(self._canonical() if self.format == "coo" else self._rows())
        result._shape = self._shape
        return result

    def tocsc(self, copy: bool = False) -> Any:
        """In CSC format. Entries of a COO array that have one place are summed."""
        if self.format == "csc":
            return self.copy() if copy else self
        if self.ndim != 2:
            raise ValueError(f"Cannot convert. CSC format must be 2D. Got {self.ndim}D")
        return self._transposed().tocsr()._transposed()

    def todia(self, copy: bool = False) -> Any:
        """In DIA format."""
        if self.format == "dia":
            return self.copy() if copy else self
        if self.ndim != 2:
            raise ValueError(f"Cannot convert. DIA format must be 2D. Got {self.ndim}D")
        return CLASSES["dia", self._is_matrix]._of_canonical(self._canonical())

    def toarray(self, order: str | None = None, out: Any = None) -> Any:
        """A dense array with the same elements."""
        if out is not None and order is not None:
            raise ValueError("order cannot be specified if out is not None")
        if out is not None and (out.shape != self._shape or out.dtype != self.dtype):
            raise ValueError("out array must be same dtype and shape as sparse array")
        dense = xp.zeros(self._shape, self.dtype).ravel()
        coords, data = self._summed()._entries()
        xp.put(dense, flat_positions(coords, self._shape), data, mode="clip")
        dense = dense.reshape(self._shape)
        if out is None:
            return xp.asarray(dense, order=order or ("F" if self.format == "csc" else "C"))
        out[...] = dense
        return out

    def todense(self, order: str | None = None, out: Any = None) -> Any:
        """`toarray`. A `*_matrix` gives a `numpy.matrix`, on the host."""
        return self._dense_result(self.toarray(order, out))

    def _dense_result(self, values: Any) -> Any:
        """No device array gives `*` and `**` the meanings that they have for a `numpy.matrix`."""
        if not self._is_matrix:
            return values
        return np.asarray(values, order="F" if values.flags.fnc else "K").view(np.matrix)

    def to_scipy(self) -> Any:
        """A copy on the host, of SciPy's class of the same name."""
        self._check()
        twin = self._scipy_class()(to_host(self._parts_of(self)), self._shape)
        twin.maxprint = self.maxprint
        return twin

    @classmethod
    def _scipy_class(cls) -> Any:
        return getattr(scipy.sparse, f"{cls.format}_{'matrix' if cls._is_matrix else 'array'}")

    def _in_scipy(self, name: str, *args: Any, **kwargs: Any) -> Any:
        twin = self.to_scipy()
        result = run_in_scipy(getattr(twin, name), f"scipy.sparse.{type(twin).__name__}.{name}", args, kwargs)
        if name in _IN_PLACE:
            self._adopt(on_device(twin))
        return result

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """SciPy's other methods are host fallbacks."""
        if name.startswith("_") or not callable(getattr(self._scipy_class(), name, None)):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return functools.partial(self._in_scipy, name)

    def __len__(self) -> int:
        raise TypeError("sparse array length is ambiguous; use getnnz() or shape[0]")

    def __bool__(self) -> bool:
        if self._shape != (1, 1):
            raise ValueError(
                "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()."
            )
        return self.nnz != 0

    def __repr__(self) -> str:
        kind = f"{_TITLES[self.format]} sparse {'matrix' if self._is_matrix else 'array'}"
        return f"<{kind} of dtype '{self.dtype}'\n\twith {self.nnz} stored elements and shape {self._shape}>"

    def __str__(self) -> str:
        return str(self.to_scipy())

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin._adopt(self)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name[0] != "_" and name not in _ARRAYS}
        return {"format": _PICKLE_FORMAT, "parts": self._parts_of(self), "shape": self._shape, "attributes": own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError(f"this array was pickled in format {state['format']}, by a newer clarray: upgrade")
        self._adopt(self._of_parts(state["parts"], state["shape"], state["parts"][0].dtype))
        vars(self).update(state["attributes"])


def as_data(values: Any, dtype: DType | None = None) -> Array:
    """The array itself, if it is one of ours and has this type."""
    if not isinstance(values, Array | list) and (kind := np.asarray(values).dtype).kind not in "biufc":
        check_dtype(kind)
    return xp.asarray(values, dtype)


def coordinates_of(positions: Array, shape: Shape) -> tuple[Array, ...]:
    """The inverse of `flat_positions`."""
    coords = []
    for extent in shape[:0:-1]:
        positions, index = divmod(positions, max(extent, 1))
        coords.append(index)
    return (positions, *coords[::-1])
