"""Tile sizes for the product kernel on NVIDIA's matrix units."""

from functools import lru_cache
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.launch.gemm_family import Factor, Family, Problem, Variant
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.traits import Traits
from clarray.ops import dtypes
from clarray.ops.dtypes import DType

_LOCAL_BYTES = 200 << 10  # that a kernel can declare, though the driver reports 48 KB


class Tiling(NamedTuple):
    tile_rows: int
    tile_columns: int
    warp_rows: int
    warp_columns: int
    depth: int  # of one slice
    step: int  # of one instruction
    stages: int

    @property
    def group_size(self) -> int:
        return 32 * (self.tile_rows // self.warp_rows) * (self.tile_columns // self.warp_columns)

    def fits(self, traits: Traits, scalar_bytes: int) -> bool:
        """In every layout of the factors."""
        slices = self.stages * (self.tile_rows + self.tile_columns) * (self.depth + 4)
        scalars = max(slices, self.tile_rows * (self.tile_columns + 8))
        return self.group_size <= traits.max_group and scalars * scalar_bytes <= _LOCAL_BYTES


# By the size of a scalar, as measured on an H200.
_DEFAULTS = {
    "large": {4: Tiling(128, 128, 64, 32, 32, 8, 4), 8: Tiling(128, 128, 64, 32, 16, 4, 4)},
    "medium": {4: Tiling(64, 128, 32, 64, 32, 8, 3), 8: Tiling(64, 128, 32, 64, 16, 4, 3)},
    "small": {4: Tiling(64, 64, 32, 32, 32, 8, 3), 8: Tiling(64, 64, 32, 32, 16, 4, 3)},
}
# Tiles and their warps. A work-group is a whole number of the tile's rows, and of its columns.
_SHAPES = [(128, 128, 64, 32), (128, 64, 32, 32), (64, 128, 32, 64), (128, 128, 32, 32), (64, 64, 32, 32)]


def is_candidate(traits: Traits) -> bool:
    """Data-centre cards from Hopper on. On the others plain arithmetic is as fast, or the instructions differ."""
    return traits.compute_capability is not None and traits.compute_capability[0] in (9, 10)


def _size_of(traits: Traits, problem: Problem) -> str:
    """Large tiles pay where they fill the device twice over, and medium ones where they nearly fill it."""
    dtype, matrices, m, n, k = problem[:5]
    across = matrices * (n * (1 + (dtype.kind == "c")) // 128)
    if k < 256 or (m // 64) * across < 0.9 * traits.compute_units:
        return "small"
    return "large" if (m // 128) * across >= 2 * traits.compute_units else "medium"


@lru_cache(maxsize=64)
def candidates(traits: Traits, dtype: DType, size: str) -> list[Tiling]:
    scalar_bytes = dtypes.real_part(dtype).itemsize
    default = _DEFAULTS[size][scalar_bytes]
    others = [
        default._replace(step=8),
        *(Tiling(*shape, *default[4:]) for shape in _SHAPES),
        *(default._replace(stages=stages) for stages in (3, 4, 5)),
    ]
    return list(dict.fromkeys([default, *(each for each in others if each.fits(traits, scalar_bytes))]))


def variant(traits: Traits, problem: Problem, tiling: Tiling) -> Variant:
    """A complex problem's summed extent and strides count real scalars."""
    dtype, matrices, m, n, _, a, b, each = problem[:8]
    size = dtypes.real_part(dtype).itemsize
    n *= dtype.itemsize // size
    text = _text(dtype, tiling, each, a.along_k, _copy_width(a, size), b.along_k, _copy_width(b, size))
    return Variant(text, tiling.group_size, matrices * ceil_div(m, tiling.tile_rows) * ceil_div(n, tiling.tile_columns))


def _copy_width(factor: Factor, size: int) -> int:
    is_contiguous = (factor.inner if factor.along_k else factor.outer) == 1
    return 16 // size if is_contiguous and factor.is_aligned else 1


@lru_cache(maxsize=256)
def _text(dtype: DType, tiling: Tiling, each: int, a_along_k: bool, a_width: int, b_along_k: bool, b_width: int) -> str:
    scalar = dtypes.real_part(dtype)
    names = types.defines(
        T=types.value_type(dtype),
        S=types.value_type(scalar),
        IS_COMPLEX=dtype.kind == "c",
        IS_SPLIT=scalar.itemsize == 4,
        EACH=each,
        A_ALONG_K=a_along_k,
        A_WIDTH=a_width,
        B_ALONG_K=b_along_k,
        B_WIDTH=b_width,
        **{name.upper(): value for name, value in tiling._asdict().items()},
    )
    return names + kernels.text("ptx") + kernels.text("gemm_nvidia")


FAMILY = Family("nvidia", _size_of, ("large", "medium"), candidates, variant, uses_matrix_units=True)
