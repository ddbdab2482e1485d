"""The public classes: each format as an array, and as a matrix, for which `*` and `**` are matrix products."""

import operator
from abc import ABCMeta
from typing import Any

import scipy.sparse

from clarray._core.support.namespace import unguarded as xp
from clarray.scipy.sparse._arguments import checked_axis, is_integer, is_scalar
from clarray.scipy.sparse._base import CLASSES, issparse
from clarray.scipy.sparse._compressed import Compressed, CompressedColumns
from clarray.scipy.sparse._coo import Coordinate
from clarray.scipy.sparse._dia import Diagonal
from clarray.scipy.sparse._indexing import Indexing

__all__ = [
    "coo_array", "coo_matrix", "csc_array", "csc_matrix", "csr_array", "csr_matrix", "dia_array", "dia_matrix",
    "isspmatrix", "isspmatrix_bsr", "isspmatrix_coo", "isspmatrix_csc", "isspmatrix_csr", "isspmatrix_dia",
    "isspmatrix_dok", "isspmatrix_lil", "sparray", "spmatrix",
]  # fmt: skip


class sparray(Indexing, metaclass=ABCMeta):
    """The base of the sparse arrays. SciPy's own count too, since formats such as LIL are theirs."""


class spmatrix(Indexing, metaclass=ABCMeta):
    """The base of the sparse matrices, which always have two axes."""

    _is_matrix = True

    def __mul__(self, other: Any) -> Any:
        return self._scaled(other) if is_scalar(other) else self.__matmul__(other)

    def __rmul__(self, other: Any) -> Any:
        if issparse(other):
            return super().__rmul__(other)
        return self._scaled(other) if is_scalar(other) else self.__rmatmul__(other)

    def __pow__(self, n: Any) -> Any:
        order = self._shape[0]
        if self._shape != (order, order):
            raise TypeError("sparse matrix is not square")
        if not is_integer(n):
            raise ValueError("exponent must be an integer")
        if n < 0:
            raise ValueError("exponent must be >= 0")
        if n == 0:
            return dia_matrix((xp.ones((1, order), self.dtype), 0), self._shape)
        if n == 1:
            return self.copy()
        root = self ** (operator.index(n) // 2)
        return self @ root @ root if n % 2 else root @ root

    @property
    def shape(self) -> Any:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self.set_shape(shape)

    def get_shape(self) -> Any:
        """The shape."""
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Reshape in place."""
        self._adopt(self.reshape(shape).asformat(self.format))

    def getformat(self) -> str:
        """The format, such as "csr"."""
        return self.format

    def getnnz(self, axis: int | None = None) -> Any:
        """The number of stored entries, in all or along an axis."""
        axis = checked_axis(axis, 2)
        return self.nnz if axis is None else xp.diff(self._lines(axis).pattern.indptr)

    def getH(self) -> Any:
        """The conjugate transpose."""
        return self.conjugate().T

    def getrow(self, i: int) -> Any:
        """A copy of row `i`, in CSR format."""
        return self[int(i), :].tocsr()

    def getcol(self, j: int) -> Any:
        """A copy of column `j`."""
        return self[:, int(j)]

    def asfptype(self) -> Any:
        """The matrix in a floating-point type."""
        return self if self.dtype.kind in "fc" else self.astype(xp.promote_types(self.dtype, "f"))


class csr_array(sparray, Compressed):
    """A sparse array in compressed rows: row i has the values `data[indptr[i]:indptr[i + 1]]` in those `indices`.

    It takes what SciPy's takes: a dense or sparse array, a shape, `(data, (row, col))`, whose duplicates are summed,
    or `(data, indices, indptr)`.
    """

    format = "csr"
    _ranks = (1, 2)


class csc_array(sparray, CompressedColumns):
    """A sparse array in compressed columns. It takes what `csr_array` takes."""


class coo_array(sparray, Coordinate):
    """A sparse array as a list of entries. It takes a dense or sparse array, a shape, or `(data, (row, col))`."""


class dia_array(sparray, Diagonal):
    """A sparse array as a few diagonals. It takes a dense or sparse array, a shape, or `(data, offsets)`."""


class csr_matrix(spmatrix, Compressed):
    """Like `csr_array`, with the operators of a matrix."""

    format = "csr"


class csc_matrix(spmatrix, CompressedColumns):
    """Like `csc_array`, with the operators of a matrix."""


class coo_matrix(spmatrix, Coordinate):
    """Like `coo_array`, with the operators of a matrix."""


class dia_matrix(spmatrix, Diagonal):
    """Like `dia_array`, with the operators of a matrix."""


for _class in (*sparray.__subclasses__(), *spmatrix.__subclasses__()):
    CLASSES[_class.format, _class._is_matrix] = _class
sparray.register(scipy.sparse.sparray)
spmatrix.register(scipy.sparse.spmatrix)


def isspmatrix(x: Any) -> bool:
    """Whether `x` is a sparse matrix, of clarray's or of SciPy's. Sparse arrays are none."""
    return isinstance(x, spmatrix)


def _test_for(format: str) -> Any:
    def test(x: Any) -> bool:
        return isspmatrix(x) and x.format == format

    test.__name__ = test.__qualname__ = f"isspmatrix_{format}"
    test.__doc__ = f"Whether `x` is a sparse matrix in {format.upper()} format."
    return test


isspmatrix_bsr, isspmatrix_coo, isspmatrix_csc, isspmatrix_csr = map(_test_for, ("bsr", "coo", "csc", "csr"))
isspmatrix_dia, isspmatrix_dok, isspmatrix_lil = map(_test_for, ("dia", "dok", "lil"))

for _name in __all__:
    globals()[_name].__module__ = "clarray.scipy.sparse"  # which pickles name
