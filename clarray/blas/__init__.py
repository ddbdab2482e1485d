"""BLAS with `scipy.linalg.blas`'s arguments, less the type prefix. Results are lazy, and fuse with what follows."""

from clarray.blas._matrices import *
from clarray.blas._matrix_vector import *
from clarray.blas._vectors import *
