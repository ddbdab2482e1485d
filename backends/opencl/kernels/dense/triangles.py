"""The elementwise steps of factorisations, on stacks with one leading axis."""

from functools import cache

import numpy as np

from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Positions, Strided
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula, Term


def below_diagonal(stack: Strided, corner: int = 0) -> Positions:
    """How far each element lies below the diagonal, given that for the first."""
    return Positions(corner, stack.shape, (0, 1, -1))


def set_identity(device: Device, target: Strided, corner: int = 0) -> None:
    """Write the part of an identity matrix that starts `corner` rows below the diagonal."""
    run_map(device, _identity(target.dtype), [below_diagonal(target, corner)], [target], label="identity")


def take_upper(device: Device, target: Strided, source: Strided) -> None:
    """Copy the upper triangle, and zero the rest."""
    run_map(device, _upper(target.dtype), [source, below_diagonal(source)], [target], label="upper triangle")


def conjugated(device: Device, source: Strided) -> Strided:
    """A real array as it is, or a complex one's conjugate."""
    if source.dtype.kind != "c":
        return source
    result = device.empty(source.shape, source.dtype)
    run_map(device, formula.single(elementwise.loop("conjugate", source.dtype)), [source], [result], label="conjugate")
    return result


@cache
def _identity(dtype: DType) -> Formula:
    on_diagonal = Map("on diagonal", np.logical_not, (INT64,), INT64, "{0} == 0")
    terms = Term("position", (), INT64), Term(on_diagonal, (0,), INT64), Term(elementwise.cast(dtype), (1,), dtype)
    return formula.formula(terms, (2,))


@cache
def _upper(dtype: DType) -> Formula:
    keep = Map("upper", lambda x, depth: np.where(depth > 0, 0, x), (dtype, INT64), dtype, "{1} > 0 ? ({T})(0) : {0}")
    return formula.formula((Term("load", (), dtype), Term("position", (), INT64), Term(keep, (0, 1), dtype)), (2,))
