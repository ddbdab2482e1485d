"""Tile sizes for the product kernel on NVIDIA's matrix units."""

from functools import lru_cache
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.launch.gemm_family import Factor, Problem, Variant
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.traits import Traits
from clarray.ops import dtypes
from clarray.ops.dtypes import DType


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


# By the size of a scalar: for products that fill the device, and for small or shallow ones.
LARGE = {4: Tiling(128, 128, 64, 32, 32, 8, 4), 8: Tiling(128, 128, 64, 32, 16, 4, 4)}
SMALL = {4: Tiling(64, 64, 32, 32, 32, 8, 3), 8: Tiling(64, 64, 32, 32, 16, 4, 3)}


def is_candidate(traits: Traits) -> bool:
    """Data-centre cards from Hopper on. On the others plain arithmetic is as fast, or the instructions differ."""
    return traits.compute_capability is not None and traits.compute_capability[0] in (9, 10)


def variant(traits: Traits, problem: Problem, each: int) -> Variant:
    """A complex problem's summed extent and strides count real scalars."""
    dtype, matrices, m, n, k, a, b = problem
    size = dtypes.real_part(dtype).itemsize
    n *= dtype.itemsize // size
    large = LARGE[size]
    fills_device = matrices * (m // large.tile_rows) * (n // large.tile_columns) >= 2 * traits.compute_units
    tiling = large if fills_device and k >= 256 else SMALL[size]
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
