"""When a product is emulated on integer matrix units, and the native kernel for the tiles left in doubt."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.gemm import gemm_complex
from clarray.backends.opencl.kernels.gemm.gemm_choice import family_for
from clarray.backends.opencl.kernels.gemm.gemm_family import Family, Parameters, Problem, Variant
from clarray.backends.opencl.kernels.gemm.gemm_launch import prepared
from clarray.backends.opencl.kernels.generated.launch import Empty, Launch
from clarray.backends.opencl.kernels.packed import ozaki, products
from clarray.backends.opencl.kernels.packed.ozaki import Scheme
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64, DType
from clarray.ops.schedule import formula

_SHORTEST_SIDE = 64
_BLOCK_NANOSECONDS = 80_000  # for its launches
_LEAST_GAIN = 1.1  # since a product that is all in doubt loses
_UNALIGNED_COST = 1.3  # to the native float32 kernel, of lines that are no whole number of 16 bytes
_ENTRY = "PARAMETERS, const Product p) {\n"  # of every family's kernel


class Rates(NamedTuple):
    """What a compute unit does in a nanosecond."""

    native: float  # operations of the native kernel
    integer: float  # of an int8 product
    memory: float  # bytes
    moduli: int


# Timing a card would let noise choose the method, and with it the bits. So rates go by compute capability. Those of
# 9.0 are measured, and the others are NVIDIA's figures, less a margin.
_RATES: dict[tuple[object, DType], Rates] = {
    ((9, 0), FLOAT64): Rates(415, 12500, 22, 15),
    ((9, 0), FLOAT32): Rates(790, 12500, 22, 8),
    **{(card, FLOAT64): Rates(9, 2000, 5, 16) for card in [(8, 6), (8, 7), (8, 9), (12, 0), (12, 1)]},
}


def scheme_for(device: Device, a: Strided, b: Strided, c: Strided, is_direct: bool) -> Scheme | None:
    """None where the native kernel is as fast. Unless the product `is_direct`, it needs scratch of its own."""
    scalar = dtypes.real_part(a.dtype)
    if (device.traits.compute_capability, scalar) not in _RATES:
        return None
    (*stack, m, k), n, room = a.shape, b.shape[-1], device.memory.limits.scratch
    if min(m, n, k) < _SHORTEST_SIDE:
        return None
    if not is_direct:
        room -= prod(stack) * m * n * a.dtype.itemsize
    if a.dtype.kind == "c":
        if not gemm_complex.has_room(device, a, b) or not gemm_complex.is_in_reach(c):
            return None
        n, k, room = 2 * n, 2 * k, room - (a.size + 2 * b.size) * a.dtype.itemsize
    return _scheme(device, scalar, m, n, k, room) if k <= products.LONGEST_SUM else None


@lru_cache(maxsize=1024)
def _scheme(device: Device, dtype: DType, m: int, n: int, k: int, room: int) -> Scheme | None:
    traits = device.traits
    rates = _RATES[traits.compute_capability, dtype]
    native = 2 * m * n * k / (rates.native * traits.compute_units)
    if dtype == FLOAT32 and (k % 4 or n % 4):
        native *= _UNALIGNED_COST

    def if_faster(engine: products.Engine | None) -> Scheme | None:
        scheme = engine and ozaki.blocked(engine, rates.moduli, m, n, k, room)
        return scheme if scheme and _LEAST_GAIN * _nanoseconds(traits, dtype, scheme, m, n, k) < native else None

    best = next(iter(products.engines_for(traits)), None)
    if not if_faster(best):  # and no self-test is needed
        return None
    engine = ozaki.engine_for(device, dtype, rates.moduli)
    return if_faster(engine) if engine == best or best != products.HOPPER else None  # Hopper's rate needs `wgmma`


def _nanoseconds(traits: Traits, dtype: DType, scheme: Scheme, m: int, n: int, k: int) -> float:
    rates, passed = _RATES[traits.compute_capability, dtype], scheme.moduli + 1 + 2 * dtype.itemsize  # bytes an element
    down, across = ceil_div(m, scheme.rows), ceil_div(n, scheme.columns)
    (a, b), units = scheme.packings(ceil_div(m, down), ceil_div(n, across), k), traits.compute_units
    turns = sum(ceil_div(planes * a.panels * b.panels, units) for planes in (1, scheme.moduli))
    tile = 2 * a.panel_lines * b.panel_lines * (a.slices + 4) * products.SLICE_BYTES / rates.integer
    traffic = passed * (k * (n + m * (across if down > 1 else 1)) + 1.5 * m * n)
    return down * across * (turns * tile + _BLOCK_NANOSECONDS) + traffic / (rates.memory * units)


def launches(device: Device, scheme: Scheme, empty: Empty, a: Strided, b: Strided, c: Strided) -> Iterator[Launch]:
    """c = a @ b."""
    family = _where_in_doubt(family_for(device, c.dtype), scheme.engine)

    def mend(a: Strided, b: Strided, c: Strided, doubts: Strided) -> Iterator[Launch]:
        a, b, c = (each._replace(shape=(1, *each.shape), strides=(0, *each.strides)) for each in (a, b, c))
        native = prepared(device, family, a, b, formula.leaf("load", c.dtype), [c])
        launch = native.on(empty, a, b, [c], "matmul, tiles in doubt")
        yield launch._replace(buffers=(a.block, b.block, doubts.block, c.block))

    if c.dtype.kind == "c":
        a, b = yield from gemm_complex.as_real(device, empty, a, b)
        c = gemm_complex.scalars(c)
    yield from ozaki.launches(device, scheme, empty, a, b, c, mend)


@lru_cache(maxsize=16)
def _where_in_doubt(family: Family, engine: products.Engine) -> Family:
    """A GPU's family, whose work-groups return at once unless their tile is in doubt. So the host need not look."""
    head = ozaki.squares_text(engine) + kernels.text("gemm_doubts")
    entry = f"global const int *doubts, {_ENTRY}  if (!is_in_doubt(doubts, g, TILE_ROWS, TILE_COLUMNS)) return;\n"

    def variant(traits: Traits, problem: Problem, parameters: Parameters) -> Variant:
        whole = family.variant(traits, problem, parameters)
        before, after = whole.text.split(_ENTRY)
        return whole._replace(text=head + before + entry + after)

    return family._replace(variant=variant, parts=lambda *_: 1)
