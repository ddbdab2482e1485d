"""float16 products on matrix units."""

from collections.abc import Iterator
from functools import cache, partial
from math import prod

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import pack_sizes
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch
from clarray.backends.opencl.kernels.packed import products
from clarray.backends.opencl.kernels.packed.products import Engine, Packing
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled.graphs import as_node, computed
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import FLOAT16, Shape
from clarray.ops.linalg.halves import HalfProduct


@implements(HalfProduct)
def run_half_product(device: Device, op: HalfProduct, a: Operand, b: Operand) -> list[TiledStorage]:
    shape = (*a.shape[:-1], b.shape[-1])
    fits = a.shape[-1] <= products.LONGEST_SUM and fits_whole(device, {a.storage, b.storage}, [(shape, FLOAT16)])
    engine = engine_for(device) if fits else None
    if engine is None or not _suits(device, *_packings(engine, a.shape, b.shape)):
        return [computed(device, op.widened(as_node(a), as_node(b)))]
    factors, result = [each.read(tiling.whole(each.shape)) for each in (a, b)], device.empty(shape, FLOAT16)
    for launch in launches(device, engine, device.empty, factors[0], factors[1], result):
        launch.run(device)
    return [TiledStorage.adopt(device, result)]


def launches(device: Device, engine: Engine, empty: Empty, a: Strided, b: Strided, c: Strided) -> Iterator[Launch]:
    """c = a @ b, where c is dense."""
    source = types.prelude() + kernels.text("packed") + kernels.text("halves_pack")
    pack = BuiltKernel(device.build("pack", source, products.GROUP_SIZE))
    product = products.build(device, engine, FLOAT16, kernels.text("halves_store"))
    left, right = _packings(engine, a.shape, b.shape)
    packed = [empty((each.nbytes // FLOAT16.itemsize,), FLOAT16).block for each in (left, right)]
    for factor, packing, block in zip((a, b.transposed()), (left, right), packed, strict=True):
        stack = pack_sizes((1, *factor.shape)[-3], *(0, 0, *factor.strides)[-4:-2])
        geometry = packing.planes * packing.groups_per_plane, 0, products.lines_of(factor), pack_sizes(*packing), stack
        yield Launch(pack, geometry, (), (factor.block, block), (), "matmul, pack")
    yield products.launch(device.traits, product, left, right, range(left.planes), (*packed, c.block), *c.shape[-2:])


@cache
def engine_for(device: Device) -> Engine | None:
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 72, 400))
    return products.first_that_works(device, partial(launches, device), FLOAT16, a, b.T)


def _packings(engine: Engine, a: Shape, b: Shape) -> tuple[Packing, Packing]:
    planes, line_bytes = prod(a[:-2]), a[-1] * FLOAT16.itemsize
    return (
        Packing.of(engine.tile_rows, a[-2], planes, line_bytes),
        Packing.of(engine.tile_columns, b[-1], planes, line_bytes),
    )


def _suits(device: Device, a: Packing, b: Packing) -> bool:
    """A few tiles with long sums are better left to the float32 kernels, which cut those."""
    is_wide = 8 * a.planes * a.panels * b.panels >= device.traits.compute_units
    return is_wide and a.nbytes + b.nbytes <= device.memory.limits.scratch
