"""Estimates of work, in simple operations."""

from collections.abc import Callable
from itertools import filterfalse
from typing import NamedTuple

from clarray.ops.loops.operands import Affine
from clarray.ops.loops.sizes import GUESSED_COUNT, Sizes, is_bounded
from clarray.ops.loops.tree import Body, For, If, Let, Load, Statement, Store, While, bodies_of

_ACCESS = 2
ENDLESS = float("inf")


class Cost(NamedTuple):
    """Of some statements: their own operations, and their loops. A `while` loop has no count."""

    own: float
    loops: tuple[tuple[Affine | None, "Cost"], ...]

    def typical(self, sizes: Sizes) -> float:
        return self._total(lambda count: GUESSED_COUNT if count is None else sizes.count(count))

    def most(self, sizes: Sizes) -> float:
        return self._total(lambda count: max(sizes.most(count), 1) if count and is_bounded(count) else ENDLESS)

    def _total(self, turns: Callable[[Affine | None], float]) -> float:
        return self.own + sum(turns(count) * (inner._total(turns) + 1) for count, inner in self.loops)


def cost_of(body: Body, is_left_out: Callable[[Statement], bool] = lambda _: False) -> Cost:
    own, loops = 0.0, list[tuple[Affine | None, Cost]]()
    for statement in filterfalse(is_left_out, body):
        inner = [cost_of(each, is_left_out) for each in bodies_of(statement)]
        if isinstance(statement, For | While):
            loops.append((statement.count if isinstance(statement, For) else None, inner[0]))
        elif inner:
            own += max(each.own for each in inner) + isinstance(statement, If)
            loops += [loop for each in inner for loop in each.loops]
        elif isinstance(statement, Let):
            own += statement.op.cost if statement.op else 0
        else:
            own += _ACCESS if isinstance(statement, Load | Store) else 1
    return Cost(own, tuple(loops))
