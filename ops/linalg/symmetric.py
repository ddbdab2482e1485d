"""A product that is known to be symmetric, of which about half is computed and the rest mirrored."""

from dataclasses import dataclass
from typing import NamedTuple

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.primitives import CustomCall, flops_per_multiply_add

SMALLEST_EDGE = 128  # of a block: less would waste the product kernels' own tiles
_ALIGNMENT = 4


class Blocks(NamedTuple):
    """Equal blocks of the result, for one launch. The first is at (top, 0), and each next is `step` down and right."""

    top: int
    rows: int
    columns: int
    repeats: int = 1
    step: int = 0

    @property
    def below_diagonal(self) -> "Blocks":
        """The columns to the left of each block's own rows, which are to be mirrored."""
        return self._replace(columns=min(self.columns, self.top))


def lower_blocks(n: int) -> list[Blocks]:
    """Cover the lower triangle: the quarter below the diagonal, then both halves' such quarters, and so on."""
    leaves = 2 if n < 4 * SMALLEST_EDGE else 4 if n < 16 * SMALLEST_EDGE else 8
    even = n - n % (leaves * _ALIGNMENT)
    blocks, count = [], 1
    while count < leaves:
        half = even // (2 * count)
        blocks.append(Blocks(half, half, half, count, 2 * half))
        count *= 2
    edge = even // leaves
    blocks.append(Blocks(0, edge, edge, leaves, edge))
    if rest := n - even:
        blocks.append(Blocks(even, rest, n))
    return blocks


@dataclass(frozen=True, slots=True)
class SymmetricProduct(CustomCall):
    """The product of A (n, k) and B (k, n), where B is A's transpose, or its conjugate transpose if `hermitian`."""

    name = "symmetric product"
    hermitian: bool

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return (inputs[0] @ inputs[1],)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        n, k = shapes[0]
        return (
            flops_per_multiply_add(dtype) * k * sum(each.rows * each.columns * each.repeats for each in lower_blocks(n))
        )
