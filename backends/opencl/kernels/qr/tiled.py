"""Householder QR, and products with Q, of any size.

A stack that does not fit passes in slabs of whole matrices. A matrix that does not fit is kept in tall tiles.
Each column of tiles is factored as `kernels/qr/qr_panels.py` factors a panel, with tiles for pieces, and is applied
to the others in two passes. So not even one column need fit.
"""

from math import prod

from clarray.backends.opencl.kernels.dense.stacks import as_stack
from clarray.backends.opencl.kernels.dense.triangles import set_identity, take_upper
from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy, fill
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.kernels.qr.householder import apply_reflectors, unpack
from clarray.backends.opencl.kernels.qr.qr import factor_qr
from clarray.backends.opencl.kernels.triangular.tiled import stack_copy
from clarray.backends.opencl.kernels.triangular.triangular import solve_triangular
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.tiling import Box, spans
from clarray.ops.linalg.qr import ApplyQ, FormQ, QrFactor


@implements(QrFactor)
def run_qr_factor(device: Device, op: QrFactor, a: Operand) -> list[TiledStorage]:
    *stack, m, n = a.shape
    steps = min(m, n)
    if _fits(device, [a], a.shape, a.dtype):
        whole, factors = dense_copy(device, a.read()), device.empty((*stack, steps), a.dtype)
        factor_qr(device, as_stack(device, whole), as_stack(device, factors, core_rank=1))
        return [TiledStorage.adopt(device, whole), TiledStorage.adopt(device, factors)]
    tile = _tile_shape(device, a.shape, a.dtype)
    packed = _retiled(device, a, tile)
    tau = TiledStorage(device, (*stack, steps), a.dtype, (*tile[:-2], min(tile[-1], steps)))
    for slab in blocked.each_block(tuple(stack), tile[:-2], op.name):
        bands = spans(range(n), tile[-1])
        panels = [band for band in bands if band.start < steps]
        for index, band in enumerate(progress.tracked(panels, len(panels), op.name)):
            own = range(band.start, min(band.stop, steps))
            factors = as_stack(device, tau.open((*slab, own)), core_rank=1)
            _factor_band(device, packed, slab, own.start, band, factors)
            _apply_band(device, Operand.of(packed), slab, own, factors, packed, bands[index + 1 :], adjoint=True)
    return [packed, tau]


@implements(FormQ)
def run_form_q(device: Device, op: FormQ, packed: Operand, tau: Operand) -> list[TiledStorage]:
    shape, dtype = (*packed.shape[:-1], op.columns), packed.dtype
    if _fits(device, [packed, tau], shape, dtype):
        whole = device.empty(shape, dtype)
        set_identity(device, as_stack(device, whole))
        _apply_whole(device, packed, tau, whole, adjoint=False, is_identity=True)
        return [TiledStorage.adopt(device, whole)]
    q = TiledStorage(device, shape, dtype, _tile_shape(device, shape, dtype))
    for _, box in q.cells():
        set_identity(device, as_stack(device, q.open(box)), box[-2].start - box[-1].start)
    _apply_tiled(device, packed, tau, q, op.name, adjoint=False, is_identity=True)
    return [q]


@implements(ApplyQ)
def run_apply_q(device: Device, op: ApplyQ, packed: Operand, tau: Operand, c: Operand) -> list[TiledStorage]:
    if _fits(device, [packed, tau, c], c.shape, c.dtype):
        whole = dense_copy(device, c.read())
        _apply_whole(device, packed, tau, whole, op.adjoint, is_identity=False)
        return [TiledStorage.adopt(device, whole)]
    widest = (*c.shape[:-1], max(c.shape[-1], tau.shape[-1]))
    result = _retiled(device, c, tuple(map(min, _tile_shape(device, widest, c.dtype), c.shape)))
    _apply_tiled(device, packed, tau, result, op.name, op.adjoint, is_identity=False)
    return [result]


def _fits(device: Device, inputs: list[Operand], shape: Shape, dtype: DType) -> bool:
    """Whether these and a result fit in one piece each, beside the scratch of `apply_reflectors`."""
    largest = max(prod(shape), prod(inputs[0].shape))
    scratch = ((min(largest, device.memory.limits.scratch // dtype.itemsize),), dtype)
    made = [(shape, dtype), *stack_copy(inputs[0]), scratch, scratch, scratch]
    return fits_whole(device, {each.storage for each in inputs}, made)


def _tile_shape(device: Device, shape: Shape, dtype: DType) -> Shape:
    """Whole matrices, whole columns, or tiles whose height is four or more times their width."""
    *stack, m, n = shape
    limit = max(device.memory.limits.tile_elements(dtype), 4)
    if m * n <= limit:
        return (*tiling.slab_shape(tuple(stack), limit // (m * n)), m, n)
    width = min(n, 1 << max((limit.bit_length() - 3) // 2, (limit // m).bit_length() - 1))
    return (*(1 for _ in stack), min(m, limit >> (width - 1).bit_length()), width)


def _retiled(device: Device, source: Operand, tile: Shape) -> TiledStorage:
    source = blocked.boxed(device, source)
    result = TiledStorage(device, source.shape, source.dtype, tile)
    for _, box in result.cells():
        copy(device, result.open(box), source.read(box))
    return result


def _row_spans(storage: TiledStorage, top: int) -> list[range]:
    """The rows from `top` on, tile by tile."""
    all_spans = spans(range(storage.shape[-2]), storage.tile_shape[-2])
    return [range(max(span.start, top), span.stop) for span in all_spans if span.stop > top]


def _factor_band(device: Device, a: TiledStorage, slab: Box, top: int, band: range, tau: Strided) -> None:
    """Factor a column of tiles from row `top` down."""
    first, *others = _row_spans(a, top)
    if not others:
        factor_qr(device, as_stack(device, a.open((*slab, first, band))), tau)
        return
    width, dtype = len(band), a.dtype
    head, columns = range(top, top + width), range(width)
    pieces = [rows for rows in (range(head.stop, first.stop), *others) if rows]
    heights = [min(len(rows), width) for rows in pieces]
    places = [range(width * index, width * index + height) for index, height in enumerate(heights, 1)]
    shape = (1, places[-1].stop, width)
    summary = TiledStorage(device, shape, dtype, (1, min(shape[1], a.tile_shape[-2]), width))
    taus = TiledStorage(device, shape[:2], dtype, summary.tile_shape[:2])
    only = range(1)
    for _, box in summary.cells():
        fill(device, summary.open(box), 0)
    summary.write((only, columns, columns), as_stack(device, a.read((*slab, head, band))))
    for rows, place in zip(pieces, places, strict=True):
        piece = as_stack(device, a.open((*slab, rows, band)))
        with taus.editing((only, place)) as factors, summary.editing((only, place, columns)) as triangle:
            factor_qr(device, piece, factors)
            take_upper(device, triangle, piece.submatrix(0, len(place), 0, width))
    del piece, factors, triangle

    _factor_band(device, summary, (only,), 0, columns, tau)

    copy(device, as_stack(device, a.open((*slab, head, band))), summary.read((only, columns, columns)))
    for rows, place in zip(pieces, places, strict=True):
        piece = as_stack(device, a.open((*slab, rows, band)))
        rotated = device.empty(piece.shape, dtype)
        fill(device, rotated, 0)
        summary.read_into(rotated.submatrix(0, len(place), 0, width), (only, place, columns))
        apply_reflectors(device, piece, taus.read((only, place)), rotated)
        copy(device, piece, rotated)


def _apply_whole(device: Device, packed: Operand, tau: Operand, c: Strided, adjoint: bool, is_identity: bool) -> None:
    reflectors, factors = as_stack(device, packed.read()), as_stack(device, tau.read(), core_rank=1)
    apply_reflectors(device, reflectors, factors, as_stack(device, c), adjoint, is_identity)


def _apply_tiled(
    device: Device, packed: Operand, tau: Operand, c: TiledStorage, label: str, adjoint: bool, is_identity: bool
) -> None:
    packed, tau = blocked.boxed(device, packed), blocked.boxed(device, tau)
    bands = spans(range(c.shape[-1]), c.tile_shape[-1])
    width = max(1, device.memory.limits.tile_elements(c.dtype) // prod(c.tile_shape[:-1]))
    panels = spans(range(tau.shape[-1]), width)[:: 1 if adjoint else -1]
    for slab in blocked.each_block(c.shape[:-2], c.tile_shape[:-2], label):
        for own in progress.tracked(panels, len(panels), label):
            factors = as_stack(device, tau.read((*slab, own)), core_rank=1)
            touched = [band for band in bands if not is_identity or band.stop > own.start]
            _apply_band(device, packed, slab, own, factors, c, touched, adjoint)


def _apply_band(
    device: Device,
    packed: Operand,
    slab: Box,
    own: range,
    tau: Strided,
    c: TiledStorage,
    bands: list[range],
    adjoint: bool,
) -> None:
    """Apply the reflectors in columns `own` to these columns of tiles, by the formula of `householder.py`."""
    row_spans = _row_spans(c, own.start)

    def reflectors(rows: range) -> Strided:
        return as_stack(device, packed.read((*slab, rows, own)))

    if len(row_spans) == 1:
        for band in bands:
            part = as_stack(device, c.open((*slab, row_spans[0], band)))
            apply_reflectors(device, reflectors(row_spans[0]), tau, part, adjoint)
        return
    gram = device.empty((1, len(own), len(own)), c.dtype)
    for band in bands:
        weights = device.empty((1, len(own), len(band)), c.dtype)
        for rows in row_spans:
            v, scaled_adjoint = unpack(device, reflectors(rows), tau, adjoint, rows.start - own.start)
            accumulate = gemm.multiply if rows is row_spans[0] else gemm.add_product
            if band is bands[0]:
                accumulate(device, gram, scaled_adjoint, v)
            accumulate(device, weights, scaled_adjoint, as_stack(device, c.read((*slab, rows, band))))
        solve_triangular(device, gram, weights, lower=adjoint, unit=True)
        for rows in reversed(row_spans):  # the last tiles are the likeliest to be on the device still
            v, scaled_adjoint = unpack(device, reflectors(rows), tau, adjoint, rows.start - own.start)
            gemm.subtract_product(device, as_stack(device, c.open((*slab, rows, band))), v, weights)
