"""Applying Householder reflectors, a block at a time, so that the work is matrix products.

Reflector j is H_j = I - tau_j v_j v_j^H, and Q = H_0 H_1 ... With D = diag(tau), a block of them is

    Q = I - V (I + strict upper triangle of D V^H V)^-1 D V^H,

which is the compact WY form with its triangle left uninverted. Q^H has conj(tau) and the lower triangle.
"""

from functools import cache

import numpy as np

from clarray.backends.opencl.kernels.dense.triangles import below_diagonal
from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.kernels.gemm.gemm import multiply, subtract_product
from clarray.backends.opencl.kernels.qr.qr_panels import piece_kernel, reflect_short
from clarray.backends.opencl.kernels.triangular.triangular import solve_triangular
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.scratch import reusable_scratch
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.tiling import spans
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula, Term

_MOST_ONE_BY_ONE = 64


def block_width(device: Device) -> int:
    """How many reflectors are applied together."""
    return 128 if device.traits.is_cpu else 256


def apply_reflectors(
    device: Device, packed: Strided, tau: Strided, c: Strided, adjoint: bool = False, is_identity: bool = False
) -> None:
    """Overwrite the stack c (s, m, n) with Q c, or with Q^H c if `adjoint`.

    As in LAPACK, v_j is column j of `packed` (s, m, k) below the diagonal, under an implied one, and `tau` is
    (s, k) with k <= m. The rest of `packed` is ignored. Any strides will do. `is_identity` says that c starts as
    the identity's first n >= k columns, which saves a third or more of the work of Q c.
    It takes up to three arrays of `limits.scratch` bytes, beside the products' own.
    """
    matrices, m, n = c.shape
    if c.size == 0:
        return
    if m <= piece_kernel(device, c.dtype, m).height and tau.shape[-1] <= _MOST_ONE_BY_ONE:
        reflect_short(device, packed, tau, c, adjoint)
        return
    affordable = device.memory.limits.scratch // (matrices * max(m, n + tau.shape[-1]) * c.dtype.itemsize)
    blocks = spans(range(tau.shape[-1]), max(1, min(block_width(device), affordable)))
    for own in blocks[:: 1 if adjoint else -1]:
        top = own.start
        block, factors = packed.submatrix(top, m, top, own.stop), tau.part((range(matrices), own))
        _apply_block(device, block, factors, c.submatrix(top, m, top if is_identity else 0, n), adjoint)


def _apply_block(device: Device, packed: Strided, tau: Strided, c: Strided, adjoint: bool) -> None:
    v, scaled_adjoint = unpack(device, packed, tau, adjoint)
    matrices, width = tau.shape
    (_, m, n), end = c.shape, packed.offset + width * packed.strides[-1]
    if adjoint and (c.block, c.offset, c.strides) == (packed.block, end, packed.strides):
        # c lies beside its reflectors, so one product does for both. R reaches only the triangle that is not used.
        both = reusable_scratch(device, (matrices, width, width + n), c.dtype)
        multiply(device, both, scaled_adjoint, packed.submatrix(0, m, 0, width + n))
        gram, weights = both.submatrix(0, width, 0, width), both.submatrix(0, width, width, width + n)
    else:
        gram = reusable_scratch(device, (matrices, width, width), c.dtype)
        weights = reusable_scratch(device, (matrices, width, n), c.dtype)
        multiply(device, gram, scaled_adjoint, v)
        multiply(device, weights, scaled_adjoint, c)
    solve_triangular(device, gram, weights, lower=adjoint, unit=True)
    subtract_product(device, c, v, weights)


def unpack(device: Device, packed: Strided, tau: Strided, adjoint: bool, first_row: int = 0) -> tuple[Strided, Strided]:
    """V and D V^H, from rows of a block that start `first_row` below its top."""
    shape, dtype = packed.shape, packed.dtype
    v, scaled = reusable_scratch(device, shape, dtype), reusable_scratch(device, shape, dtype)
    spread = Strided(tau.block, dtype, tau.offset, shape, (tau.strides[0], 0, tau.strides[1]))
    loads = (packed, below_diagonal(packed, first_row), spread)
    run_map(device, _unpacking(dtype, adjoint and dtype.kind == "c"), loads, (v, scaled), label="unpack reflectors")
    return v, scaled.transposed()


@cache
def _unpacking(dtype: DType, conjugates_tau: bool) -> Formula:
    one = "({T})(1, 0)" if dtype.kind == "c" else "({T})(1)"
    unit_lower = Map(
        "unit lower",
        lambda x, depth: np.where(depth > 0, x, depth == 0),
        (dtype, INT64),
        dtype,
        f"{{1}} > 0 ? {{0}} : {{1}} == 0 ? {one} : ({{T}})(0)",
    )
    conjugate = elementwise.loop("conjugate", dtype)
    terms = (
        Term("load", (), dtype),
        Term("position", (), INT64),
        Term("load", (), dtype),
        Term(unit_lower, (0, 1), dtype),
        Term(conjugate, (3,), dtype),
        Term(conjugate, (2,), dtype),
        Term(elementwise.loop("multiply", dtype, dtype), (4, 5 if conjugates_tau else 2), dtype),
    )
    return formula.formula(terms, (3, 6))
