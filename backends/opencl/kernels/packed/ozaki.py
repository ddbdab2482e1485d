"""Products of floats on integer matrix units, by the second scheme of Ozaki, Uchino and Imamura (arXiv 2504.08009).

Each row of A and column of B is scaled by a power of two to a length of at most L, and rounded to integers. Their
product is found exactly, from int8 products modulo coprime numbers whose own product exceeds 2 L^2.

So only the factors' rounding adds to the result's own. In scaled units it changes a sum of k terms by at most
sqrt(k) L, and typically by 0.4 L. One more int8 product, of magnitudes, bounds S = |A| |B| from below. A tile is kept
only if u S >= 2 L for all its elements, where u is 2^-53 or 2^-24. Its error is then at most sqrt(k) u S / 2 and
typically 0.2 u S or less, where a chain of multiply-adds has k u S and 0.5 u S. Other tiles are *in doubt*, and are
left to the caller.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from math import ceil, log2, prod, sqrt
from typing import NamedTuple

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import pack_sizes
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch
from clarray.backends.opencl.kernels.packed import products
from clarray.backends.opencl.kernels.packed.products import GROUP_SIZE, Engine, Packing
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import FLOAT64, INT32, DType

_MODULI = (256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197, 193)
_FRACTION_BITS = 19
_BYTE = np.dtype(np.int8)

# For a block's factors, its result, and a matrix that is not zero for its tiles in doubt.
Mend = Callable[[Strided, Strided, Strided, Strided], Iterable[Launch]]


class Scheme(NamedTuple):
    engine: Engine
    moduli: int  # 8 for float32, and 15 or 16 for float64. The sixteenth lets S be 14 times smaller
    rows: int  # of a block of the result
    columns: int

    def packings(self, rows: int, columns: int, k: int) -> tuple[Packing, Packing]:
        engine, planes = self.engine, self.moduli + 1
        return Packing.of(engine.tile_rows, rows, planes, k), Packing.of(engine.tile_columns, columns, planes, k)

    def workspace(self, k: int) -> tuple[int, int, int]:
        """The bytes of both packed factors, and of the residues of their product."""
        a, b = self.packings(self.rows, self.columns, k)
        return a.nbytes, b.nbytes, self.moduli * a.panels * a.panel_lines * b.panels * b.panel_lines


class _Kernels(NamedTuple):
    measure: BuiltKernel
    split: BuiltKernel
    doubts: BuiltKernel
    residues: BuiltKernel
    join: BuiltKernel


def launches(
    device: Device, scheme: Scheme, empty: Empty, a: Strided, b: Strided, c: Strided, mend: Mend
) -> Iterator[Launch]:
    """c = a @ b, block by block. All blocks use the same scratch."""
    (*stack, m, n), k = c.shape, a.shape[-1]
    built, traits, moduli = _build(device, scheme.engine, c.dtype, scheme.moduli), device.traits, scheme.moduli
    packed_a, packed_b, residues = (empty((size,), _BYTE).block for size in scheme.workspace(k))
    a_exponents, b_exponents = (empty((lines,), INT32).block for lines in (scheme.rows, scheme.columns))
    doubts = empty(tuple(each.panels for each in scheme.packings(scheme.rows, scheme.columns, k)), INT32)
    coarseness, least = _magnitudes(c.dtype, moduli, k)

    def pack(lines: Strided, packing: Packing, *scratch: object) -> Iterator[Launch]:
        source, buffers = products.lines_of(lines), (lines.block, *scratch)
        groups = ceil_div(lines.shape[0], GROUP_SIZE // 32)
        yield Launch(built.measure, (groups, 0, source), (), buffers[:2], (), "matmul, measure")
        geometry = packing.groups_per_plane, 0, source, pack_sizes(*packing), pack_sizes(coarseness)
        yield Launch(built.split, geometry, (), buffers, (), "matmul, split")

    def multiply(left: Packing, right: Packing, result: Strided) -> Iterator[Launch]:
        buffers = packed_a, packed_b, doubts.block
        yield products.launch(traits, built.doubts, left, right, range(moduli, moduli + 1), buffers, least)
        yield products.launch(traits, built.residues, left, right, range(moduli), (*buffers, residues))
        groups = left.panels * left.panel_lines * right.panels * right.panel_lines // (4 * GROUP_SIZE)
        sizes = pack_sizes(result.offset, *result.strides, *result.shape, left.panels, right.panels)
        parts = residues, doubts.block, a_exponents, b_exponents, result.block
        yield Launch(built.join, (groups, 0, sizes), (), parts, (), "matmul, join")

    for index in np.ndindex(*stack):
        whole_a, whole_b, whole_c = (_matrix(each, index) for each in (a, b, c))
        for first in range(0, n, scheme.columns):
            last = min(first + scheme.columns, n)
            for top in range(0, m, scheme.rows):
                bottom = min(top + scheme.rows, m)
                rows, columns = whole_a.submatrix(top, bottom, 0, k), whole_b.submatrix(0, k, first, last)
                left, right = scheme.packings(bottom - top, last - first, k)
                if top == 0:
                    yield from pack(columns.transposed(), right, b_exponents, packed_b)
                if first == 0 or m > scheme.rows:
                    yield from pack(rows, left, a_exponents, packed_a)
                result = whole_c.submatrix(top, bottom, first, last)
                yield from multiply(left, right, result)
                yield from mend(rows, columns, result, doubts)


@lru_cache(maxsize=64)
def engine_for(device: Device, dtype: DType, moduli: int) -> Engine | None:
    """The self-test's sums have too many bits for the type, and must be rounded correctly."""

    def multiply(engine: Engine, empty: Empty, a: Strided, b: Strided, c: Strided) -> Iterator[Launch]:
        return launches(device, Scheme(engine, moduli, *c.shape), empty, a, b, c, lambda *_: ())

    largest = 1 << np.finfo(dtype).nmant // 2
    a, b = np.random.default_rng(0).integers(-largest, largest, (2, 72, 700))
    return products.first_that_works(device, multiply, dtype, a, b.T)


def blocked(engine: Engine, moduli: int, m: int, n: int, k: int, room: int) -> Scheme | None:
    """Even blocks whose workspace fits. A is packed again for each block of columns, so those are few."""

    def edge(extent: int, about: int) -> int:
        return min(round_up(ceil_div(extent, ceil_div(extent, about)), _square(engine)), extent)

    rows, columns = min(m, 4096), n
    while True:
        if sum((scheme := Scheme(engine, moduli, edge(m, rows), edge(n, columns))).workspace(k)) <= room:
            return scheme
        if columns > max(4 * rows, engine.tile_columns) or rows <= engine.tile_rows < columns // 2:
            columns = ceil_div(columns, 2)
        elif rows > engine.tile_rows:
            rows = ceil_div(rows, 2)
        else:
            return None


def squares_text(engine: Engine) -> str:
    """For the kernels that ask which parts of the result are in doubt."""
    sizes = types.defines(DOUBT_ROWS=engine.tile_rows, DOUBT_COLUMNS=engine.tile_columns, SQUARE=_square(engine))
    return sizes + kernels.text("ozaki_squares")


def _square(engine: Engine) -> int:
    return max(engine.tile_rows, engine.tile_columns)


def _matrix(stack: Strided, index: tuple[int, ...]) -> Strided:
    offset = stack.offset + sum(place * stride for place, stride in zip(index, stack.strides, strict=False))
    return stack._replace(offset=offset, shape=stack.shape[-2:], strides=stack.strides[-2:])


def _squared_length(moduli: int) -> float:
    """L^2. It leaves room for rounding, and for finding the nearest multiple of the moduli's product roughly."""
    return prod(_MODULI[:moduli]) * 31 / 64


def _magnitudes(dtype: DType, moduli: int, k: int) -> tuple[int, int]:
    """The exponent of their unit, which makes a typical one about 20, and the least sum of their products to trust."""
    length = sqrt(_squared_length(moduli))
    coarseness = round(log2(length / sqrt(k))) - 5
    margin = 2 if dtype == FLOAT64 else 8  # the native float32 kernels add in blocks, and err less than a chain does
    return coarseness, ceil(margin * length * 2.0 ** (np.finfo(dtype).nmant + 1 - 2 * coarseness))


@lru_cache(maxsize=16)
def _build(device: Device, engine: Engine, dtype: DType, moduli: int) -> _Kernels:
    common = _constants(dtype, moduli) + kernels.text("ozaki")
    head = types.prelude(FLOAT64) + kernels.text("packed") + common

    def step(name: str, helpers: str = "") -> BuiltKernel:
        return BuiltKernel(device.build(name, head + helpers + kernels.text(f"ozaki_{name}"), GROUP_SIZE))

    def product(name: str) -> BuiltKernel:
        return products.build(device, engine, _BYTE, common + kernels.text(f"ozaki_{name}"))

    join = step("join", squares_text(engine))
    return _Kernels(step("measure"), step("split"), product("doubts"), product("residues"), join)


def _constants(dtype: DType, count: int) -> str:
    def listed(numbers: Iterable[int]) -> str:
        return ", ".join(f"{number}u" for number in numbers)

    def words(number: int) -> str:
        return listed(number >> shift & 0xFFFFFFFF for shift in range(0, 16 * dtype.itemsize, 32))

    moduli = _MODULI[:count]
    product = prod(moduli)
    weights = [product // each * pow(product // each, -1, each) for each in moduli]  # 1 modulo its own, else 0
    return types.defines(
        T=types.value_type(dtype),
        WORDS=dtype.itemsize // 2,
        LONGEST_SQUARED="0x1p900" if dtype == FLOAT64 else "0x1p100",
        MODULI=count,
        SQUARED_LENGTH=_squared_length(count).hex(),
        FRACTION_BITS=_FRACTION_BITS,
        LISTED_MODULI=listed(moduli),
        LISTED_WEIGHTS=", ".join(f"{{{words(each)}}}" for each in weights),
        LISTED_FRACTIONS=listed(round(each * 2**_FRACTION_BITS / product) for each in weights),
        LISTED_MINUS_PRODUCT=words(-product),
    )
