"""What the families of product kernels have in common."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import binaries, tuning_file
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.ops.ir.dtypes import DType

Parameters = Any  # each family has a named tuple of integers
Candidates = Callable[[Traits, DType, str], Sequence[Parameters]]  # for a size: the default, then others that fit


class Factor(NamedTuple):
    """A factor's strides along the result and along the summed axis."""

    outer: int
    inner: int
    is_aligned: bool  # its lines, which run along the smaller stride, start and end at multiples of 16 bytes

    @property
    def along_k(self) -> bool:
        return abs(self.inner) < abs(self.outer)


class Problem(NamedTuple):
    dtype: DType
    matrices: int
    m: int
    n: int
    k: int
    a: Factor
    b: Factor
    elements_per_item: int  # that the formula after the product should take at once
    scratch_limit: int


class Variant(NamedTuple):
    """A family's kernel for one problem."""

    text: str
    group_size: int
    groups: int
    sizes: tuple[int, ...] = ()  # its `Sizes`, if it has any
    scratch_bytes: int = 0


def _parts_to_fill_device(traits: Traits, problem: Problem) -> int:
    if problem.k < 2048:
        return 1
    edge, per_unit = (128, 1) if traits.is_cpu else (64, 4)
    tiles = problem.matrices * ceil_div(problem.m, edge) * ceil_div(problem.n, edge)
    return min(per_unit * traits.compute_units // tiles, problem.k // 256)


class Family(NamedTuple):
    name: str
    size_of: Callable[[Traits, Problem], str]  # such as "large" or "small": each has its own parameters
    tuned_sizes: tuple[str, ...]
    candidates: Candidates
    variant: Callable[[Traits, Problem, Parameters], Variant]
    parts: Callable[[Traits, Problem], int] = _parts_to_fill_device  # into how many to cut the sum
    uses_matrix_units: bool = False  # which take complex factors as real ones

    def entry_name(self, dtype: DType, size: str) -> str:
        return f"matmul/{self.name}/{dtype}/{size}"

    def entry(self, parameters: Parameters) -> dict[str, Any]:
        """Parameters as they are stored. They were checked on this text of the kernel, and hold for no other."""
        return {"kernel": binaries.key_of(kernels.text(f"gemm_{self.name}"))[:16], "parameters": parameters._asdict()}

    def tuned(self, traits: Traits, dtype: DType, size: str) -> Parameters:
        """The candidate that the stored entry names, or the default. So nothing from the file reaches a kernel."""
        candidates = self.candidates(traits, dtype, size)
        if stored := tuning_file.results(traits).get(self.entry_name(dtype, size)):
            return next((each for each in candidates if self.entry(each) == stored), candidates[0])
        return candidates[0]


def multiply_add(dtype: DType) -> dict[str, str]:
    """Macros for the arithmetic of a product. That of booleans is `or` of `and`s."""
    if dtype.kind == "b":
        return {"MULTIPLY_ADD(a, b, c)": "(((a) & (b)) | (c))", "ADD(a, b)": "((a) | (b))"}
    return {"MULTIPLY_ADD(a, b, c)": "((a) * (b) + (c))", "ADD(a, b)": "((a) + (b))"}


def arithmetic_type(name: str, dtype: DType) -> str:
    """Signed integers are multiplied as unsigned ones, which wrap and give the same bits."""
    return f"u{name}" if dtype.kind == "i" else name
