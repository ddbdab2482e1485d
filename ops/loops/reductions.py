"""Finding the variables and arrays into which a loop only combines values, in an order that does not matter."""

from collections import defaultdict

import numpy as np

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops import operations
from clarray.ops.loops.operands import Affine, Const, Operand, Var, value_of, variables_in
from clarray.ops.loops.tree import Access, Assign, For, Let, Load, Statement, Store, bodies_of, operands_of, walk

_COMMUTING = (np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.maximum, np.minimum)
_UNDOING = {np.subtract: "add", np.divide: "multiply"}


def carried_by(loop: For) -> list[Var]:
    """The cells that take values from one iteration to the next, or out of the loop."""
    cells = (each.cell for each in walk(loop.body) if isinstance(each, Assign))
    return [cell for cell in dict.fromkeys(cells) if cell.serial < loop.serial]


def _is_bare(operand: Operand, var: Var) -> bool:
    return operand == value_of(var)


def _family(dtype: DType) -> str:
    return dtype.kind.replace("u", "i")


def _sum_in(operand: Operand, running: Var) -> Map | None:
    is_added = isinstance(operand, Affine) and operand.factor_of(running) == 1
    return operations.ufunc("add", running.dtype, running.dtype) if is_added else None


def _is_highest(operand: Operand, cell: Var) -> bool:
    """To assign such a constant, as in `is_found = True`, is to take a maximum."""
    return isinstance(operand, Const) and operand.dtype.kind in "bu" and int(operand.value) == cell.high


def _combination(let: Let, running: Var) -> Map | None:
    """The operation by which this statement combines something into a running value, if it does."""
    op, args = let.op, let.args
    if op is None:
        return _sum_in(args[0], running)
    if len(args) != 2 or op.operands != (op.dtype, op.dtype) or not any(_is_bare(each, running) for each in args):
        return None
    is_first = _is_bare(args[0], running)
    if op.ufunc in _UNDOING:
        return operations.ufunc(_UNDOING[op.ufunc], *op.operands) if is_first else None
    if op in (operations.larger(op.dtype), operations.smaller(op.dtype)):
        return op if is_first or op.dtype.kind != "f" else None  # `max(x, best)` takes a NaN, and then loses it
    return op if op.ufunc in _COMMUTING else None


class Uses:
    """Which statements of a loop read each variable, and which assign each cell."""

    def __init__(self, loop: For) -> None:
        self._loop = loop
        self._readers: dict[Var, list[Statement]] = defaultdict(list)
        self._writers: dict[Var, list[Assign]] = defaultdict(list)
        for statement in walk(loop.body):
            for var in variables_in(operands_of(statement)):
                self._readers[var].append(statement)
            if isinstance(statement, Assign):
                self._writers[statement.cell].append(statement)

    def reduction_of(self, cell: Var) -> tuple[Map, set[Var]] | None:
        """The one operation that changes the cell, and all values on the way, if nothing else sees any of those."""
        running, pending, ops = {cell}, [cell], set()
        while pending:
            for reader in self._readers[var := pending.pop()]:
                if isinstance(reader, Assign) and _is_bare(reader.value, var):
                    result = reader.cell
                    if result is not cell and result.serial < self._loop.serial:
                        return None
                elif isinstance(reader, Let):
                    result = reader.var
                    if reader.op is not None or not _is_bare(reader.args[0], var):
                        ops.add(_combination(reader, var))
                else:
                    return None
                if result not in running:
                    running.add(result)
                    pending.append(result)
        for var in running:
            sources = [each.value for each in self._writers[var] if not _is_highest(each.value, cell)]
            if len(sources) < len(self._writers[var]):
                ops.add(operations.ufunc("maximum", cell.dtype, cell.dtype))
            if any(sum(each in running for each in variables_in([source])) != 1 for source in sources):
                return None
            if sum(each in running for each in variables_in(var.args)) > 1:
                return None
        if None in ops or len(ops) > 1:
            return None
        return next(filter(None, ops), operations.first(cell.dtype)), running

    def array_reduction_of(self, accesses: list[Access]) -> Map | None:
        """The operation, if all these accesses are statements such as `a[k] += x`."""
        loads, stores = ([each for each in accesses if isinstance(each, kind)] for kind in (Load, Store))
        ops = {self._update_by(load) for load in loads if isinstance(load, Load)}
        return ops.pop() if len(ops) == 1 and len(loads) == len(stores) else None

    def _sole_reader(self, var: Var) -> Statement | None:
        return self._readers[var][0] if len(self._readers[var]) == 1 else None

    def _update_by(self, load: Load) -> Map | None:
        dtype = load.var.dtype
        last, op = self._complex_sum(load.var) if dtype.kind == "c" else self._combined(load.var)
        store = self._sole_reader(last)
        if op is None or not isinstance(store, Store) or not _is_bare(store.value, last):
            return None
        if store.base is not load.base or store.index != load.index:
            return None
        if op.dtype != dtype and (op.ufunc is None or op.ufunc in (np.maximum, np.minimum)):
            return None
        # With a store to the array between the two, the later one would undo it.
        accesses = [each for each in walk(self._loop.body) if isinstance(each, Load | Store) and each.base is load.base]
        is_together = any(load in body and store in body for each in walk([self._loop]) for body in bodies_of(each))
        if not is_together or accesses.index(store) != accesses.index(load) + 1:
            return None
        return operations.ufunc(op.ufunc.__name__, dtype, dtype) if op.ufunc else op

    def _combined(self, element: Var) -> tuple[Var, Map | None]:
        """Follow an element through one combination, and through casts that lose none of its digits."""
        var, op = element, None
        while isinstance(reader := self._sole_reader(var), Let):
            dtype = reader.var.dtype
            is_cast = reader.op is elementwise.cast(dtype)
            if is_cast and (_family(dtype) != _family(element.dtype) or dtype.itemsize < element.dtype.itemsize):
                break
            # A sum of integers that cannot wrap has no statement of its own, and so may lie inside a cast.
            if not is_cast or not _is_bare(reader.args[0], var):
                if op or not (found := _sum_in(reader.args[0], var) if is_cast else _combination(reader, var)):
                    break
                op = found
            var = reader.var
        return var, op

    def _complex_sum(self, element: Var) -> tuple[Var, Map | None]:
        """Its two parts are added to one by one, and joined again."""
        ends = {}
        for reader in self._readers[element]:
            if not isinstance(reader, Let):
                return element, None
            ends[reader.op], op = self._combined(reader.var)
            if op is None or op.ufunc is not np.add:
                return element, None
        parts = tuple(ends.get(elementwise.component(name, element.dtype)) for name in ("real", "imag"))
        joining = self._sole_reader(parts[0]) if parts[0] and len(self._readers[element]) == 2 else None
        if not isinstance(joining, Let) or joining.args != parts or not parts[1] or not self._sole_reader(parts[1]):
            return element, None
        if joining.op is not elementwise.from_components(joining.var.dtype):
            return element, None
        return joining.var, operations.ufunc("add", element.dtype, element.dtype)
