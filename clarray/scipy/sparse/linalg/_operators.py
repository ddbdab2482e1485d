"""Matrices that are known only by what they do to vectors."""

import operator
from collections.abc import Callable
from types import GenericAlias
from typing import Any

import numpy as np
import scipy.sparse.linalg

from clarray._core.array import Array
from clarray._core.control import asnumpy
from clarray._core.interop.host import to_host
from clarray._core.support.namespace import unguarded as xp
from clarray.backends.support import errors
from clarray.scipy._fallbacks import HasTwinInSciPy, run_in_scipy
from clarray.scipy.sparse._arguments import is_integer, is_scalar
from clarray.scipy.sparse._base import issparse, on_device

Product = Callable[[Any], Any]


class LinearOperator(HasTwinInSciPy):
    """`LinearOperator(shape, matvec, rmatvec=None, matmat=None, dtype=None, rmatmat=None)`, as in SciPy.

    The functions get clarray arrays. A subclass defines `_matvec` or `_matmat` instead, and may define `_rmatvec`,
    `_rmatmat` or `_adjoint`.
    """

    __module__ = "clarray.scipy.sparse.linalg"
    __array_ufunc__ = None  # so that `x @ operator` comes here
    __class_getitem__: Any = classmethod(GenericAlias)

    ndim = 2
    dtype: Any
    shape: tuple[int, int]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not LinearOperator and not cls._defines("_matvec") and not cls._defines("_matmat"):
            errors.warn("LinearOperator subclass should implement at least one of _matvec and _matmat.", RuntimeWarning)
        return super().__new__(_Functions if cls is LinearOperator else cls)

    def __init__(self, dtype: Any, shape: Any) -> None:
        extents = tuple(shape)
        if len(extents) != 2 or not all(is_integer(each) and each >= 0 for each in extents):
            raise ValueError(f"invalid shape {extents!r} (must be 2-d)")
        self.dtype, self.shape = None if dtype is None else np.dtype(dtype), (int(extents[0]), int(extents[1]))

    @classmethod
    def _defines(cls, name: str) -> bool:
        return getattr(cls, name) is not getattr(LinearOperator, name)

    def _init_dtype(self) -> None:
        """The narrowest vector shows the operator's own type."""
        if self.dtype is None:
            try:
                self.dtype = self.matvec(xp.zeros(self.shape[1], np.int8)).dtype
            except OverflowError:
                self.dtype = np.dtype(int)

    def _matvec(self, x: Any) -> Any:
        return self.matmat(x.reshape(-1, 1))

    def _matmat(self, X: Any) -> Any:
        return _by_columns(self.matvec, X)

    def _rmatvec(self, x: Any) -> Any:
        if self._defines("_adjoint"):
            return self.H.matvec(x)
        if self._defines("_rmatmat"):
            return self._rmatmat(x.reshape(-1, 1))
        raise NotImplementedError("rmatvec is not defined")

    def _rmatmat(self, X: Any) -> Any:
        return self.H.matmat(X) if self._defines("_adjoint") else _by_columns(self.rmatvec, X)

    def _adjoint(self) -> "LinearOperator":
        return _Adjoint(self)

    def _transpose(self) -> "LinearOperator":
        return _Conjugate(self.H)

    def matvec(self, x: Any) -> Array:
        """The product with a vector of shape (n,) or (n, 1)."""
        return _of_vector(self._matvec, x, *self.shape)

    def rmatvec(self, x: Any) -> Array:
        """The product of the conjugate transpose with a vector."""
        return _of_vector(self._rmatvec, x, self.shape[1], self.shape[0])

    def matmat(self, X: Any) -> Any:
        """The product with a matrix."""
        return self._of_matrix(self._matmat, X, self.shape[1])

    def rmatmat(self, X: Any) -> Any:
        """The product of the conjugate transpose with a matrix."""
        return self._of_matrix(self._rmatmat, X, self.shape[0])

    def _of_matrix(self, product: Product, X: Any, inner: int) -> Any:
        X = _operand(X)
        if X.ndim != 2:
            raise ValueError(f"expected 2-d ndarray or matrix, not {X.ndim}-d")
        if X.shape[0] != inner:
            raise ValueError(f"dimension mismatch: {self.shape}, {X.shape}")
        return _operand(product(X))

    def dot(self, x: Any) -> Any:
        """The product with a number, a vector, a matrix or another operator."""
        if isinstance(x, LinearOperator | scipy.sparse.linalg.LinearOperator):
            return _Chain(self, aslinearoperator(x))
        if is_scalar(x):
            return _Scaled(self, x)
        x = _operand(x)
        if x.ndim > 2:
            raise ValueError(f"expected 1-d or 2-d array or matrix, got {x!r}")
        return self.matvec(x) if x.shape[1:] in ((), (1,)) and not issparse(x) else self.matmat(x)

    def adjoint(self) -> "LinearOperator":
        """The conjugate transpose."""
        return self._adjoint()

    def transpose(self) -> "LinearOperator":
        """The transpose."""
        return self._transpose()

    @property
    def H(self) -> "LinearOperator":
        return self._adjoint()

    @property
    def T(self) -> "LinearOperator":
        return self._transpose()

    def __call__(self, x: Any) -> Any:
        return self @ x

    def __mul__(self, x: Any) -> Any:
        return self.dot(x)

    def __rmul__(self, x: Any) -> Any:
        return _Scaled(self, x) if is_scalar(x) else self.T.dot(_operand(x).T).T

    def __matmul__(self, x: Any) -> Any:
        return self * _no_scalar(x)

    def __rmatmul__(self, x: Any) -> Any:
        return self.__rmul__(_no_scalar(x))

    def __truediv__(self, x: Any) -> "LinearOperator":
        if not is_scalar(x):
            raise ValueError("Can only divide a linear operator by a scalar.")
        return _Scaled(self, 1.0 / x)

    def __pow__(self, p: Any) -> Any:
        return _Power(self, p) if is_scalar(p) else NotImplemented

    def __add__(self, x: Any) -> Any:
        return _Sum(self, x) if isinstance(x, LinearOperator) else NotImplemented

    def __neg__(self) -> "LinearOperator":
        return _Scaled(self, -1)

    def __sub__(self, x: Any) -> Any:
        return self.__add__(-x)

    def __repr__(self) -> str:
        kind = "unspecified dtype" if self.dtype is None else f"dtype={self.dtype}"
        return f"<{self.shape[0]}x{self.shape[1]} {type(self).__name__} with {kind}>"

    def to_scipy(self) -> Any:
        """One of SciPy's operators, which sends each vector to the device and reads the product back."""
        names = ("matvec", "rmatvec", "matmat", "rmatmat")
        products = {name: lambda x, name=name: asnumpy(getattr(self, name)(x)) for name in names}
        return scipy.sparse.linalg.LinearOperator(self.shape, dtype=self.dtype, **products)


def _operand(x: Any) -> Any:
    return on_device(x) if issparse(x) else xp.asarray(x)


def _no_scalar(x: Any) -> Any:
    if is_scalar(x):
        raise ValueError("Scalar operands are not allowed, use '*' instead")
    return x


def _of_vector(product: Product, x: Any, rows: int, inner: int) -> Array:
    vector = xp.asarray(x)
    if vector.shape not in ((inner,), (inner, 1)):
        raise ValueError("dimension mismatch")
    result, shape = xp.asarray(product(vector)), (rows, *vector.shape[1:])
    return result if result.shape == shape else result.reshape(shape)


def _by_columns(product: Product, X: Any) -> Array:
    if issparse(X):
        raise TypeError(
            "Unable to multiply a LinearOperator with a sparse matrix. Wrap the matrix in aslinearoperator first."
        )
    return xp.hstack([product(X[:, column : column + 1]) for column in range(X.shape[1])])


class _Functions(LinearOperator):
    def __init__(
        self,
        shape: Any,
        matvec: Product | None,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: Any = None,
        rmatmat: Product | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        self.args, self._of_vectors, self._of_matrices = (), (matvec, rmatvec), (matmat, rmatmat)
        self._init_dtype()

    def _matvec(self, x: Any) -> Any:
        if (product := self._of_vectors[0]) is None:
            raise NotImplementedError("rmatvec is not defined")  # only an adjoint can lack it
        return product(x)

    def _matmat(self, X: Any) -> Any:
        return super()._matmat(X) if (product := self._of_matrices[0]) is None else product(X)

    def _adjoint(self) -> LinearOperator:
        (matvec, rmatvec), (matmat, rmatmat) = self._of_vectors, self._of_matrices
        return _Functions(self.shape[::-1], rmatvec, matvec, rmatmat, self.dtype, matmat)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles of this class and the other private ones name only public ways to make them."""
        (matvec, rmatvec), (matmat, rmatmat) = self._of_vectors, self._of_matrices
        own = {name: value for name, value in vars(self).items() if not name.startswith("_of_")}
        return LinearOperator, (self.shape, matvec, rmatvec, matmat, self.dtype, rmatmat), own


class MatrixOperator(LinearOperator):
    def __init__(self, A: Any) -> None:
        super().__init__(A.dtype, A.shape)
        self.A, self.args = A, (A,)

    def _matmat(self, X: Any) -> Any:
        return self.A @ X

    def _rmatmat(self, X: Any) -> Any:
        return (X.conj().T @ self.A).T.conj()

    def _matvec(self, x: Any) -> Any:
        return self._matmat(x)

    def _rmatvec(self, x: Any) -> Any:
        return self._rmatmat(x)

    def to_scipy(self) -> Any:
        return scipy.sparse.linalg.aslinearoperator(self.A.to_scipy() if issparse(self.A) else to_host(self.A))

    def __reduce__(self) -> tuple[Any, ...]:
        return aslinearoperator, self.args


class _Adjoint(LinearOperator):
    def __init__(self, A: LinearOperator) -> None:
        super().__init__(A.dtype, A.shape[::-1])
        self.args = (A,)

    def _matvec(self, x: Any) -> Any:
        return self.args[0].rmatvec(x)

    def _matmat(self, X: Any) -> Any:
        return self.args[0].rmatmat(X)

    def _adjoint(self) -> LinearOperator:
        return self.args[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.attrgetter("H"), self.args


class _Composite(LinearOperator):
    """One formula serves vectors and matrices."""

    _made_by: Callable[[Any, Any], Any]

    def __init__(self, shape: Any, args: tuple[Any, ...], *types: Any) -> None:
        super().__init__(np.result_type(*(np.dtype(each) for each in types)), shape)
        self.args = args

    def _matvec(self, x: Any) -> Any:
        return self._matmat(x)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._made_by, self.args


class _Conjugate(_Composite):
    def __init__(self, A: LinearOperator) -> None:
        super().__init__(A.shape, (A,), A.dtype)

    def _matmat(self, X: Any) -> Any:
        return self.args[0].dot(X.conj()).conj()

    def _adjoint(self) -> LinearOperator:
        return _Conjugate(self.args[0].H)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.attrgetter("T"), (self.args[0].H,)


class _Sum(_Composite):
    _made_by = staticmethod(operator.add)

    def __init__(self, A: LinearOperator, B: LinearOperator) -> None:
        if A.shape != B.shape:
            raise ValueError(f"cannot add {A} and {B}: shape mismatch")
        super().__init__(A.shape, (A, B), A.dtype, B.dtype)

    def _matmat(self, X: Any) -> Any:
        return self.args[0].dot(X) + self.args[1].dot(X)

    def _adjoint(self) -> LinearOperator:
        return _Sum(self.args[0].H, self.args[1].H)


class _Chain(_Composite):
    _made_by = staticmethod(operator.matmul)

    def __init__(self, A: LinearOperator, B: LinearOperator) -> None:
        if A.shape[1] != B.shape[0]:
            raise ValueError(f"cannot multiply {A} and {B}: shape mismatch")
        super().__init__((A.shape[0], B.shape[1]), (A, B), A.dtype, B.dtype)

    def _matmat(self, X: Any) -> Any:
        return self.args[0].dot(self.args[1].dot(X))

    def _adjoint(self) -> LinearOperator:
        return _Chain(self.args[1].H, self.args[0].H)


class _Scaled(_Composite):
    _made_by = staticmethod(operator.mul)

    def __init__(self, A: LinearOperator, alpha: Any) -> None:
        super().__init__(A.shape, (A, alpha), A.dtype, getattr(alpha, "dtype", type(alpha)))

    def _matmat(self, X: Any) -> Any:
        return self.args[1] * self.args[0].dot(X)

    def _adjoint(self) -> LinearOperator:
        return _Scaled(self.args[0].H, self.args[1].conjugate())


class _Power(_Composite):
    _made_by = staticmethod(operator.pow)

    def __init__(self, A: LinearOperator, p: Any) -> None:
        if A.shape[0] != A.shape[1]:
            raise ValueError(f"square LinearOperator expected, got {A!r}")
        if not is_integer(p) or p < 0:
            raise ValueError("non-negative integer expected as p")
        super().__init__(A.shape, (A, p), A.dtype)

    def _matmat(self, X: Any) -> Any:
        X = X.copy()
        for _ in range(self.args[1]):
            X = self.args[0].dot(X)
        return X

    def _adjoint(self) -> LinearOperator:
        return _Power(self.args[0].H, self.args[1])


class _InSciPy(LinearOperator):
    """One of SciPy's operators. Each product is a host fallback."""

    def __init__(self, A: Any) -> None:
        super().__init__(A.dtype, A.shape)
        self.args = (A,)

    def _matmat(self, X: Any) -> Any:
        return run_in_scipy(self.args[0].dot, "a LinearOperator of SciPy's", (X,), {})

    def _matvec(self, x: Any) -> Any:
        return self._matmat(x)

    def _adjoint(self) -> LinearOperator:
        return _InSciPy(self.args[0].H)

    def to_scipy(self) -> Any:
        return self.args[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return aslinearoperator, self.args


def aslinearoperator(A: Any) -> LinearOperator:
    """A dense or sparse matrix, or an object with `shape` and `matvec`, as a `LinearOperator`.

    Matrices are copied to the device. Each product with one of SciPy's own operators is a host fallback.
    """
    if isinstance(A, LinearOperator):
        return A
    if isinstance(A, scipy.sparse.linalg.LinearOperator):
        return _InSciPy(A)
    if isinstance(A, Array | np.ndarray):
        if A.ndim > 2:
            raise ValueError("array must have ndim <= 2")
        return MatrixOperator(xp.atleast_2d(xp.asarray(A)))
    if issparse(A):
        return MatrixOperator(on_device(A))
    if not (hasattr(A, "shape") and hasattr(A, "matvec")):
        raise TypeError("type not understood")
    return _Functions(A.shape, A.matvec, **{name: getattr(A, name, None) for name in ("rmatvec", "rmatmat", "dtype")})


aslinearoperator.__module__ = LinearOperator.__module__
