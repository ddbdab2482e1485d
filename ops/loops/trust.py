"""How far the word of `prange` goes, for an array whose accesses could not be proved independent."""

from collections.abc import Iterator, Sequence

import numpy as np

from clarray.ops.loops import operations
from clarray.ops.loops.operands import Operand, Var, variables_in
from clarray.ops.loops.tree import Access, For, Load, Statement, Store, operands_of, target_of, walk


class Origins:
    """What each variable of a loop is computed from. The counter of an inner loop is computed from nothing."""

    def __init__(self, loop: For) -> None:
        self._counter = loop.counter
        self._inner = {each.counter: each for each in walk(loop.body) if isinstance(each, For)}
        self._definitions: dict[Var, list[Statement]] = {}
        for statement in walk(loop.body):
            if (var := target_of(statement)) and var not in self._inner:
                self._definitions.setdefault(var, []).append(statement)

    def _behind(self, operands: Sequence[Operand], through_loads: bool = False) -> Iterator[Var]:
        seen: set[Var] = set()
        pending = list(variables_in(operands))
        while pending:
            if (var := pending.pop()) not in seen:
                seen.add(var)
                yield var
                for statement in self._definitions.get(var, ()):
                    if through_loads or not isinstance(statement, Load):
                        pending += variables_in(operands_of(statement))

    def is_shared(self, accesses: Sequence[Access]) -> bool:
        """Whether all iterations write the same elements of an array that they also read, as `total += row` does."""
        stores = [each for each in accesses if isinstance(each, Store)]
        return len(stores) < len(accesses) and any(
            self._counter not in self._behind([*each.base.operands, *each.index], through_loads=True) for each in stores
        )

    def has_own_elements(self, access: Access) -> bool:
        """Whether it looks like `a[i * n + j]`, or like `a[j]` for `j` in `range(starts[i], starts[i + 1])`."""
        for var in self._behind(access.index):
            if var.op and var.op.ufunc is np.multiply and self._counter in self._behind(var.args):
                return True
            if var in self._inner and self._is_a_segment(self._inner[var]):
                return True
        return False

    def _is_a_segment(self, inner: For) -> bool:
        count = inner.count.as_var
        if count is None or count.op is not operations.DISTANCE:
            return False
        definitions = (each for var in self._behind(count.args) for each in self._definitions.get(var, ()))
        loads = [each for each in definitions if isinstance(each, Load) and len(each.index) == 1]
        if len(loads) != 2 or loads[0].base is not loads[1].base:
            return False
        start, stop = (each.index[0] for each in loads)
        return start.factor_of(self._counter) == 1 and abs((stop - start).constant) == 1 and not (stop - start).terms
