"""The kernels that multiply packed factors, of int8 into int32 or of float16 into float32. See packed.cl."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import pack_sizes
from clarray.backends.opencl.driver import faults
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.pool import unpooled
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import FLOAT16, DType, HostArray, Shape
from clarray.ops.ir.indexmap import c_strides

GROUP_SIZE = 256  # of the kernels before and after a product
SLICE_BYTES = 128
# Sums of int8 products stay within 2^30. The units round float32 sums toward zero, by less than float16 can show.
LONGEST_SUM = 1 << 16
_BYTES_PER_OPERATION = 16  # of a line, that the units multiply and add while plain ones do one operation


class Engine(NamedTuple):
    """A kernel and its tiles."""

    files: tuple[str, ...]
    tile_rows: int
    tile_columns: int
    warp_rows: int
    warp_columns: int
    stages: int

    @property
    def group_size(self) -> int:
        return 32 * (self.tile_rows // self.warp_rows) * (self.tile_columns // self.warp_columns)


HOPPER = Engine(("ptx_hopper", "packed_hopper"), 128, 256, 16, 256, 4)
WARPS = Engine(("ptx", "packed_warps"), 128, 64, 64, 32, 2)  # within the 48 KB of local memory that the driver promises


def engines_for(traits: Traits) -> list[Engine]:
    """The best first."""
    capability = traits.compute_capability or (0, 0)
    engines = [HOPPER] * (capability == (9, 0)) + [WARPS] * (capability >= (8, 0))
    return engines if traits.max_group >= GROUP_SIZE else []


class Packing(NamedTuple):
    panel_lines: int
    panels: int
    planes: int
    slices: int

    @classmethod
    def of(cls, panel_lines: int, lines: int, planes: int, line_bytes: int) -> "Packing":
        return cls(panel_lines, ceil_div(lines, panel_lines), planes, ceil_div(line_bytes, SLICE_BYTES))

    @property
    def nbytes(self) -> int:
        return prod(self) * SLICE_BYTES

    @property
    def groups_per_plane(self) -> int:
        """Of a kernel that packs."""
        return self.nbytes // (self.planes * 16 * GROUP_SIZE)


def lines_of(factor: Strided) -> bytes:
    """The `Lines` of a factor whose last axis is the summed one."""
    return pack_sizes(factor.offset, *factor.strides[-2:], *factor.shape[-2:])


@lru_cache(maxsize=64)
def build(device: Device, engine: Engine, dtype: DType, ending: str) -> BuiltKernel:
    """`ending` is the text that says what becomes of the sums."""
    sizes = {name.upper(): value for name, value in engine._asdict().items() if name != "files"}
    names = types.defines(**sizes, IS_HALF=dtype == FLOAT16, SUM="float" if dtype == FLOAT16 else "int")
    head = types.prelude(dtype) + names + kernels.text("packed") + kernels.text("packed_tiles")
    source = head + ending + "".join(map(kernels.text, engine.files))
    return BuiltKernel(device.build("product", source, engine.group_size))


def launch(
    traits: Traits, kernel: BuiltKernel, a: Packing, b: Packing, planes: range, buffers: tuple[Any, ...], *numbers: int
) -> Launch:
    """Multiply these planes. `buffers` has both factors, and then the ending's, which also takes the `numbers`."""
    tiles = a.panels * b.panels
    run = _run_length(traits, tiles, len(planes), a.slices)
    groups = tiles * len(planes) // run
    operations = tiles * len(planes) * a.panel_lines * b.panel_lines * a.slices * SLICE_BYTES // _BYTES_PER_OPERATION
    sizes = pack_sizes(a.panels, b.panels, a.planes, a.slices, planes.start, run)
    geometry = groups, watchdog.groups_at_once(traits, groups, operations), *map(pack_sizes, numbers), sizes
    return Launch(kernel, geometry, (), buffers, (), "matmul")


def _run_length(traits: Traits, tiles: int, planes: int, slices: int) -> int:
    """A work-group that takes several planes fills its stages only once, but few groups share the device unevenly."""
    runs = [run for run in range(1, 6) if planes % run == 0]
    return min(runs, key=lambda run: ceil_div(tiles * planes // run, traits.compute_units) * (run * slices + 4))


Multiply = Callable[[Engine, Empty, Strided, Strided, Strided], Iterable[Launch]]  # into the last


def first_that_works(device: Device, multiply: Multiply, dtype: DType, a: HostArray, b: HostArray) -> Engine | None:
    """Inline PTX and large local arrays are beyond what the driver promises, so try them on these integers first."""

    def stored(values: HostArray) -> Strided:
        return Strided(unpooled(device.context, values), values.dtype, 0, values.shape, c_strides(values.shape))

    def empty(shape: Shape, dtype: DType) -> Strided:
        return stored(np.zeros(shape, dtype))

    def works(engine: Engine) -> bool:
        found = np.zeros((len(a), b.shape[1]), dtype)
        with faults.tolerating_refusal():
            left, right, result = (stored(each.astype(dtype, order="C")) for each in (a, b, found))
            launches = list(multiply(engine, empty, left, right, result))
            for each in launches:
                each.run(device)
            device.memory.transfers.download(result.block, found)
            return np.array_equal(found, (a @ b).astype(dtype))
        return False

    return next((engine for engine in engines_for(device.traits) if device.is_rehearsal or works(engine)), None)
