"""Tile sizes for the product kernels on NVIDIA's matrix units."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.gemm.gemm_family import Candidates, Factor, Family, Problem, Variant
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64, DType

_SHORTEST_PART = 128
_ADDING_NANOSECONDS, _ADDED_BYTES_PER_NANOSECOND = 20_000, 1500  # for the parts of a sum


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


class _Size(NamedTuple):
    """A default tiling, and the time that it takes a compute unit of an H200."""

    tiling: Tiling
    nanoseconds: float  # for each term of a tile's sums
    overhead: int  # of starting and storing a tile, in terms
    fewest_tiles: float = 1  # that keep the unit busy


_Sizes = Mapping[str, _Size]

_BY_WARPS: _Sizes = {  # for float64
    "large": _Size(Tiling(128, 128, 64, 32, 16, 4, 4), 74, 90),
    "medium": _Size(Tiling(128, 64, 64, 32, 16, 4, 4), 38, 50, 1.3),
    "small": _Size(Tiling(64, 32, 32, 16, 16, 4, 4), 14, 30, 1.2),
    "flat": _Size(Tiling(32, 128, 32, 32, 16, 4, 3), 26, 40, 1.3),
}
_BY_GROUPS: _Sizes = {
    "large": _Size(Tiling(128, 128, 16, 128, 32, 8, 3), 41, 135),
    "medium": _Size(Tiling(128, 64, 16, 64, 32, 8, 4), 28, 110),
    "small": _Size(Tiling(64, 32, 16, 32, 32, 8, 4), 11, 85, 1.5),
}
# Tiles and their warps. A work-group is a whole number of the tile's rows, and of its columns.
_WARP_SHAPES = [(128, 128, 64, 32), (128, 128, 32, 64), (128, 64, 64, 32), (64, 128, 32, 64), (64, 64, 32, 32)]
_GROUP_SHAPES = [(128, 128, 16, 128), (128, 64, 16, 64), (64, 128, 16, 128), (64, 64, 16, 64)]


def families_for(traits: Traits, dtype: DType) -> list[Family]:
    """The best first. Only data-centre cards gain: the others' matrix units are no faster than plain ones in float64,
    and at most twice as fast in TF32, of which float32 takes three products.
    """
    capability = traits.compute_capability or (0, 0)
    if dtype not in (FLOAT32, FLOAT64) or not (capability == (8, 0) or capability[0] in (9, 10)):
        return []
    return [HOPPER, WARPS] if capability == (9, 0) and dtype == FLOAT32 else [WARPS]


def _is_ampere(traits: Traits) -> bool:
    return traits.compute_capability == (8, 0)


def _tiles(problem: Problem, tiling: Tiling) -> int:
    scalars_across = problem.n * (1 + (problem.dtype.kind == "c"))
    return problem.matrices * ceil_div(problem.m, tiling.tile_rows) * ceil_div(scalars_across, tiling.tile_columns)


def _nanoseconds(traits: Traits, problem: Problem, size: _Size, parts: int = 1) -> float:
    turns = max(ceil_div(parts * _tiles(problem, size.tiling), traits.compute_units), size.fewest_tiles)
    time = turns * size.nanoseconds * (problem.k / parts + size.overhead)
    if parts > 1:
        partial_bytes = parts * problem.matrices * problem.m * problem.n * problem.dtype.itemsize
        time += _ADDING_NANOSECONDS + partial_bytes / _ADDED_BYTES_PER_NANOSECOND
    return time


def _size_of(sizes: _Sizes, traits: Traits, problem: Problem) -> str:
    return min(sizes, key=lambda name: _nanoseconds(traits, problem, sizes[name]))


def _parts(sizes: _Sizes, traits: Traits, problem: Problem) -> int:
    """One, or as many as give each compute unit the same few tiles."""
    if (most := problem.k // _SHORTEST_PART) < 4:
        return 1
    choices = {
        (size, max(1, min(turns * traits.compute_units // _tiles(problem, size.tiling), most)))
        for size in sizes.values()
        for turns in (0, 1, 2, 4)
    }
    return min((_nanoseconds(traits, problem, size, parts), parts) for size, parts in choices)[1]


@lru_cache(maxsize=64)
def _warp_candidates(traits: Traits, dtype: DType, size: str) -> list[Tiling]:
    default, scalar_bytes = _BY_WARPS[size].tiling, dtypes.real_part(dtype).itemsize
    if scalar_bytes == 4:
        default = default._replace(depth=32, step=8)
    others = [
        default._replace(depth=2 * default.depth, stages=3),
        default._replace(step=8),
        *(Tiling(*shape, *default[4:]) for shape in _WARP_SHAPES),
        *(default._replace(stages=stages) for stages in (3, 4, 5)),
    ]
    return _that_fit(traits, [default, *others], scalar_bytes, 0)


@lru_cache(maxsize=64)
def _group_candidates(traits: Traits, dtype: DType, size: str) -> list[Tiling]:
    default = _BY_GROUPS[size].tiling
    others = [Tiling(*shape, default.depth, default.step, stages) for shape in _GROUP_SHAPES for stages in (3, 4)]
    return _that_fit(traits, [default, *others], 4, 4)


def _that_fit(traits: Traits, tilings: list[Tiling], scalar_bytes: int, halves_of_b: int) -> list[Tiling]:
    local_bytes = (163 if _is_ampere(traits) else 200) << 10  # that a kernel can declare. The driver reports 48 KB

    def fits(tiling: Tiling) -> bool:
        rows, columns = tiling[:2]
        slices = (tiling.stages * (rows + columns) + halves_of_b * columns) * tiling.depth
        scalars = max(slices, rows * (columns + 8))
        return tiling.group_size <= traits.max_group and scalars * scalar_bytes <= local_bytes

    return list(dict.fromkeys([tilings[0], *filter(fits, tilings)]))


def _variant(files: tuple[str, ...], traits: Traits, problem: Problem, tiling: Tiling) -> Variant:
    """A complex problem's summed extent and strides count real scalars."""
    dtype, a, b = problem.dtype, problem.a, problem.b
    layouts = a.along_k, _copy_width(a, dtype), b.along_k, _copy_width(b, dtype)
    text = _text(files, dtype, tiling, problem.elements_per_item, layouts, _is_ampere(traits))
    return Variant(text, tiling.group_size, _tiles(problem, tiling))


def _copy_width(factor: Factor, dtype: DType) -> int:
    is_contiguous = (factor.inner if factor.along_k else factor.outer) == 1
    return 16 // dtypes.real_part(dtype).itemsize if is_contiguous and factor.is_aligned else 1


@lru_cache(maxsize=256)
def _text(
    files: tuple[str, ...], dtype: DType, tiling: Tiling, each: int, layouts: tuple[int, ...], is_ampere: bool
) -> str:
    scalar = dtypes.real_part(dtype)
    is_split = scalar == FLOAT32
    names = types.defines(
        T=types.value_type(dtype),
        S=types.value_type(scalar),
        S2=f"{types.value_type(scalar)}2",
        IS_COMPLEX=dtype.kind == "c",
        IS_SPLIT=is_split,
        HAS_ONLY_8_ROWS=is_ampere,
        EACH=each,
        **dict(zip(("A_ALONG_K", "A_WIDTH", "B_ALONG_K", "B_WIDTH"), layouts, strict=True)),
        **{name.upper(): value for name, value in tiling._asdict().items()},
    )
    return names + "".join(map(kernels.text, ["ptx", "gemm_slices", "gemm_sums", *["gemm_halves"] * is_split, *files]))


def _family(name: str, sizes: _Sizes, candidates: Candidates, *instructions: str) -> Family:
    variant = partial(_variant, (*instructions, f"gemm_{name}"))
    return Family(
        name, partial(_size_of, sizes), ("large", "medium"), candidates, variant, partial(_parts, sizes), True
    )


WARPS = _family("nvidia", _BY_WARPS, _warp_candidates)
HOPPER = _family("hopper", _BY_GROUPS, _group_candidates, "ptx_hopper")
