"""Operators and elementwise methods."""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from clarray._core.array import Array
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64
from clarray.scipy.sparse._arguments import LeftToSciPy, is_scalar
from clarray.scipy.sparse._base import Sparse, issparse, on_device, or_in_scipy, require_matrices
from clarray.scipy.sparse._patterns import flat_positions, take
from clarray.scipy.sparse._products import times_dense, times_sparse
from clarray.scipy.sparse._rows import Rows, combined

_MISMATCH = "matmul: dimension mismatch with signature"
_ZERO_PRESERVING = (
    "arcsin", "arcsinh", "arctan", "arctanh", "ceil", "deg2rad", "expm1", "floor", "log1p", "rad2deg", "rint", "sign",
    "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip


def _is_dense(value: Any) -> bool:
    return isinstance(value, Array | np.ndarray | list | tuple)


def _as_dense(value: Any) -> Array | None:
    """None for an object that NumPy takes for no array, and which should get its own turn."""
    if type(value) is Array:
        return value
    if not _is_dense(value) and (value := np.asarray(value)).dtype == object and not value.ndim:
        return None
    return xp.asarray(value)


def _storable(values: Array) -> Array:
    return values.astype(FLOAT32) if values.dtype == FLOAT16 else values


def _subtract(a: Array, b: Array) -> Array:
    return a ^ b if a.dtype == b.dtype == BOOL else a - b


def _is_below(a: Array, b: Array) -> Array:
    if "c" not in (a.dtype.kind, b.dtype.kind):
        return xp.less(a, b)
    return xp.where(a.real == b.real, a.imag < b.imag, a.real < b.real)


# Between two sparse arrays SciPy keeps the first one's element unless the other is known to beat it, which no NaN does.
_OF_TWO_SPARSE = {
    "maximum": lambda a, b: xp.where(_is_below(a, b), b, a),
    "minimum": lambda a, b: xp.where(_is_below(b, a), b, a),
}


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[["Arithmetic", Any], Any]:
    def method(self: "Arithmetic", other: Any) -> Any:
        if not (issparse(other) or is_scalar(other) or _is_dense(other)):
            return NotImplemented
        return self._elementwise(function, other)

    method.__name__ = f"__{function.__name__}__"
    return or_in_scipy(method)


class Arithmetic(Sparse):
    def _mapped(self, function: Callable[[Array], Array]) -> Self:
        """For a function that keeps zeros."""
        summed = self._summed()
        return summed._with_data(_storable(function(summed.data)))

    def _scaled(self, factor: Any) -> Self:
        return self._with_data(_storable(self.data * factor))

    def _widened_for(self, other: Any) -> Self:
        """In the type of a result with `other`. SciPy adds up duplicates in that, where they may not overflow."""
        dtype = xp.result_type(self.dtype, other.dtype)
        return self if dtype == self.dtype else self._with_data(_storable(self.data.astype(dtype)))

    def _combined(self, function: Callable[[Array, Array], Array], other: Any) -> Any:
        require_matrices(self, other)
        if self._shape != other._shape:
            raise ValueError("inconsistent shapes")
        a, b = self._as_factor()._widened_for(other), other._as_factor()._widened_for(self)
        if self.format == "csc":
            return self._of_rows(combined(function, a.T._canonical(), b.T._canonical()), "csc")
        return self._of_rows(combined(function, a._canonical(), b._canonical()))

    def _elementwise(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        """Results that are not sparse although they are stored so are left to SciPy, with its warnings."""
        if not issparse(other) and not is_scalar(other):
            return self._dense_result(function(self.toarray(), xp.asarray(other)))
        require_matrices(self)
        if function(0, other if is_scalar(other) else 0) or (issparse(other) and other.shape != self._shape):
            raise LeftToSciPy
        if issparse(other):
            return self._combined(_OF_TWO_SPARSE.get(function.__name__, function), on_device(other))
        pattern, values = (self.T if self.format == "csc" else self)._canonical()
        rows = Rows(pattern, function(values, other)).without_zeros()
        return self._of_rows(rows, "csc" if self.format == "csc" else "csr")

    __eq__, __ne__ = map(_comparison, (operator.eq, operator.ne))
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))
    __hash__ = None  # type: ignore[assignment]

    @or_in_scipy
    def maximum(self, other: Any) -> Any:
        """The larger of each pair of elements."""
        return self._elementwise(xp.maximum, other)

    @or_in_scipy
    def minimum(self, other: Any) -> Any:
        """The smaller of each pair of elements."""
        return self._elementwise(xp.minimum, other)

    def _sum(self, function: Callable[[Array, Array], Array], other: Any, refusal: str) -> Any:
        if is_scalar(other):
            if other != 0:
                raise NotImplementedError(f"{refusal} is not supported")
            return self.copy()
        if issparse(other):
            return self._combined(function, on_device(other))
        if not isinstance(other, Array | np.ndarray):
            return NotImplemented
        dense = xp.broadcast_to(xp.asarray(other), self._shape)
        own = self._widened_for(dense) if function is operator.add else self  # SciPy subtracts from `toarray()`
        return self._dense_result(function(own.toarray(), dense))

    @or_in_scipy
    def __add__(self, other: Any) -> Any:
        return self._sum(operator.add, other, "adding a nonzero scalar to a sparse array")

    def __radd__(self, other: Any) -> Any:
        return on_device(other) + self if issparse(other) else self.__add__(other)

    @or_in_scipy
    def __sub__(self, other: Any) -> Any:
        return self._sum(_subtract, other, "subtracting a nonzero scalar from a sparse array")

    @or_in_scipy
    def __rsub__(self, other: Any) -> Any:
        if issparse(other):
            return on_device(other) - self
        result = self._sum(lambda a, b: b - a, other, "subtracting a sparse array from a nonzero scalar")
        return -result if is_scalar(other) else result

    def __neg__(self) -> Self:
        if self.dtype == BOOL:
            raise NotImplementedError("negating a boolean sparse array is not supported")
        return self._with_data(-self.data)

    def __abs__(self) -> Self:
        return self._mapped(abs)

    def __round__(self, ndigits: int = 0) -> Self:
        return self._mapped(lambda data: xp.round(data, ndigits))

    @property
    def real(self) -> Self:
        return self._with_data(self.data.real)

    @property
    def imag(self) -> Self:
        return self._with_data(self.data.imag if self.dtype.kind == "c" else xp.zeros_like(self.data))

    def conjugate(self, copy: bool = True) -> Self:
        """The complex conjugate of each element."""
        if self.dtype.kind == "c":
            return self._with_data(self.data.conj())
        return self.copy() if copy else self

    conj = conjugate

    @or_in_scipy
    def multiply(self, other: Any) -> Any:
        """The elementwise product with a number, a dense array or a sparse one."""
        if is_scalar(other):
            return self._scaled(other)
        if issparse(other):
            if other.shape != self._shape:
                raise LeftToSciPy
            return self._combined(operator.mul, on_device(other))
        if (dense := _as_dense(other)) is None:
            return NotImplemented
        try:
            shape = np.broadcast_shapes(dense.shape, self._shape)
        except ValueError:
            raise ValueError(f"inconsistent shapes {self._shape} and {dense.shape}") from None
        if shape != self._shape or shape in ((1,), (1, 1)):
            raise LeftToSciPy
        if dense.size == 1:
            return self._as_factor()._scaled(dense.reshape(()))
        coords, data = self._as_factor()._entries()
        used = [index for index, extent in zip(coords[::-1], dense.shape[::-1], strict=False) if extent != 1][::-1]
        factors = take(dense.ravel(), flat_positions(used, dense.squeeze().shape))
        return self._of_entries(coords, _storable(data * factors), shape)

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        """Of two sparse operands, the left one says which product `*` is."""
        return on_device(other) * self if issparse(other) else self.multiply(other)

    @or_in_scipy
    def __truediv__(self, other: Any) -> Any:
        if is_scalar(other):
            is_widened = np.can_cast(self.dtype, FLOAT64)
            return (self._with_data(self.data.astype(float)) if is_widened else self)._scaled(1 / other)
        if issparse(other):
            raise LeftToSciPy
        return NotImplemented if (dense := _as_dense(other)) is None else self.multiply(1 / dense)

    def __imul__(self, other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        self.data *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if is_scalar(other) else NotImplemented

    def power(self, n: Any, dtype: Any = None) -> Self:
        """Each element to the power `n`."""
        if not is_scalar(n):
            raise NotImplementedError("input is not scalar")
        if not n:
            raise NotImplementedError("zero power is not supported as it would densify the matrix.")
        return self._mapped(lambda data: (data if dtype is None else data.astype(dtype)) ** n)

    def __pow__(self, n: Any) -> Any:
        return self.power(n)

    def dot(self, other: Any) -> Any:
        """The matrix product, or the product with a number."""
        return self._scaled(other) if is_scalar(other) else self @ other

    @or_in_scipy
    def __matmul__(self, other: Any) -> Any:
        if type(other) is Array and other.shape == self._shape[1:] and other.ndim == 1:
            return times_dense(self._factor(False), other)  # the step of many a loop
        if issparse(other):
            return self._as_factor()._times_sparse(on_device(other)._as_factor())
        return self._times_dense(other, is_reflected=False)

    @or_in_scipy
    def __rmatmul__(self, other: Any) -> Any:
        return on_device(other) @ self if issparse(other) else self._times_dense(other, is_reflected=True)

    def _times_dense(self, other: Any, is_reflected: bool) -> Any:
        if is_scalar(other):
            raise ValueError("Scalar operands are not allowed, use '*' instead")
        if (x := _as_dense(other)) is None:
            return NotImplemented
        if self.ndim > 2 or (x.ndim > 2 and self.format == "coo"):
            raise LeftToSciPy
        if x.ndim > 2:
            raise ValueError("could not interpret dimensions")
        x, inner = (x.T, self._shape[0]) if is_reflected else (x, self._shape[-1])
        if len(x) != inner:
            raise ValueError(f"{_MISMATCH} (n,k={inner}),(k={len(x)},{'m' if x.ndim == 2 else '1?'})->(n,m)")
        if self.ndim == 1:
            return times_dense(self._rows(), x)[0]
        product = times_dense(self._factor(is_reflected), x)
        product = product.T if is_reflected else product
        return self._dense_result(product) if isinstance(other, np.matrix) else product

    def _times_sparse(self, other: Sparse) -> Any:
        require_matrices(self, other)
        if self._shape[1] != other._shape[0]:
            raise ValueError(f"{_MISMATCH} (n,k={self._shape[1]}),(k={other._shape[0]},m)->(n,m)")
        if self.format == "csc":
            return self._of_rows(times_sparse(other._columns(), self._columns()), "csc")
        return self._of_rows(times_sparse(self._rows(), other._rows()))


def _zero_preserving(name: str) -> Callable[[Arithmetic], Arithmetic]:
    def method(self: Arithmetic) -> Arithmetic:
        return self._mapped(getattr(xp, name))

    method.__name__, method.__doc__ = name, f"`{name}` of each element."
    return method


for _name in _ZERO_PRESERVING:
    setattr(Arithmetic, _name, _zero_preserving(_name))
