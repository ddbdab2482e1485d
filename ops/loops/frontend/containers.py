"""What Python's syntax does with lists, dictionaries, sets, ranges, and values that may be None."""

import ast
from collections import abc
from functools import partial
from typing import TypeAlias, cast

from clarray.ops.loops.builder import Scope
from clarray.ops.loops.frontend.arrays import Component
from clarray.ops.loops.frontend.composites import (
    Built,
    Composite,
    Flat,
    FlatView,
    GivenList,
    Live,
    Maybe,
    Range,
    Rows,
    Table,
    may_be_none,
    put_together,
    taken_apart,
)
from clarray.ops.loops.frontend.expressions import Expressions
from clarray.ops.loops.frontend.liveness import read_by
from clarray.ops.loops.frontend.merging import MISSING, Form
from clarray.ops.loops.frontend.values import ARRAYS, Held, Library, List, Listed, Sequence, Value, View, describe
from clarray.ops.loops.operands import FALSE, TRUE, ZERO, Operand

Arrivals: TypeAlias = abc.Sequence[tuple[Scope, abc.Sequence[Value]]]

_ORDERS = ("less", "less_equal", "greater", "greater_equal")
_SEARCHES = {"builtins.any": True, "builtins.all": False}
_CONSUMERS = ("sum", "min", "max", "list", "tuple", "set", "sorted", "extend", "update")


def _are_unlike_lists(values: list[Value]) -> bool:
    """Whether displays among them must get memory, because the length depends on the path, or whether it is held."""
    lists = [each for each in values if type(each) in (List, Listed, Held)]
    return len({(len(each), type(each)) if isinstance(each, Listed) else None for each in lists}) > 1


def _as_list(part: View) -> Value:
    """Of a list of lists."""
    return Rows(**vars(part)) if len(part.shape) > 1 else GivenList(cast(View, None), (part,), False)


class Containers(Expressions):
    def merged(self, arrivals: Arrivals, names: abc.Sequence[str]) -> list[Value]:
        paths = [(scope, dict(zip(names, values, strict=True))) for scope, values in arrivals]
        optional = [name for name in names if may_be_none(variables[name] for _, variables in paths)]
        for name in (name for name in names if _are_unlike_lists([variables[name] for _, variables in paths])):
            for scope, variables in (path for path in paths if isinstance(path[1][name], Listed)):
                with self.inside(scope):
                    variables[name] = self.with_memory(variables[name])
        ends = [(scope, taken_apart(variables, optional)) for scope, variables in paths]
        parts = sorted({name for _, end in ends for name in end})
        found = super().merged([(scope, [end.get(name, MISSING) for name in parts]) for scope, end in ends], parts)
        variables = put_together(dict(zip(parts, found, strict=True)))
        return [variables[name] for name in names]

    def present(self, value: Value) -> Value:
        """The value, which must not be None."""
        if isinstance(value, Maybe):
            self.check(value.is_there, TypeError, "a value is needed, but it is None")
            return value.value
        return value

    def for_the_host(self, value: Composite) -> Built:
        if isinstance(value, Maybe):
            return Built((lambda is_there, found: found if is_there else None, *value.parts()))
        if isinstance(value, Range):
            return Built((range, value.start, self.number(value.item(value.count)), value.step))
        assert isinstance(value, Table)
        self.sequence(value)  # which drops the entries that were removed
        if value.values is None:
            return Built((set, value.keys))
        return Built((lambda keys, values: dict(zip(keys, values, strict=True)), value.keys, value.values))

    def number(self, value: Value) -> Operand:
        return super().number(self.present(value))

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [right]):
                a, b = self.values([left, right])
                if not isinstance(a, Maybe) and not isinstance(b, Maybe):
                    return super().value(ast.Compare(ast.Constant(a), [op], [ast.Constant(b)]))
                return self.operate("equal" if isinstance(op, ast.Is) else "not_equal", a, b)
            case ast.Dict(keys, values) if None not in keys:
                table = self.call("builtins.dict")
                for key, value in zip(cast("list[ast.expr]", keys), values, strict=True):
                    self.set_item(table, *self.values([key, value]))
                return table
            case ast.Set(items):
                return self.call("builtins.set", tuple(self.values(items)))
            case ast.SetComp():
                return self.call("builtins.set", self.comprehension(node))
            case ast.Call(function, [ast.GeneratorExp() as generator, *rest], keywords):
                callee = self.value(function)
                name = callee.name if isinstance(callee, Library) else ""
                if name in _SEARCHES and not rest and not keywords:
                    return self.comprehension(generator, _SEARCHES[name])
                # A list can stand for the generator if all of it is taken before anything that it reads changes.
                if name.partition(".")[2] in _CONSUMERS and not (
                    callee.bound and read_by(function) & read_by(generator)
                ):
                    given = [ast.Constant(self.comprehension(generator)), *rest]
                    return super().value(ast.Call(ast.Constant(callee), given, keywords))
        return super().value(node)

    def _opened(self, value: Value) -> Form:
        if isinstance(value, Rows | FlatView):  # it would become a plain array
            self.decline("a choice between lists of lists, or with `flat`,")
        return super()._opened(value)

    def unpacked(self, value: Value, count: int | None = None) -> list[Value]:
        return super().unpacked(self.present(value), count)

    def sequence(self, value: Value) -> Sequence:
        match value := self.present(value):
            case Range():
                return Sequence(value.count, value.item)
            case Rows():
                return Sequence(value.shape[0], lambda k: _as_list(self.row(value, k)))
            case Table():
                return cast(Sequence, self.call("dict.keys", value))
            case List():
                count_now = partial(self.length, value)
                return Live(count_now(), partial(self.list_item, value), lists=(value,), count_now=count_now)
        return super().sequence(value)

    def item(self, owner: Value, key: Value) -> Value:
        owner, key = self.present(owner), self.present(key)
        if isinstance(owner, Table):
            return self.call("dict.__getitem__", owner, key)
        if isinstance(owner, Flat) and isinstance(key, (slice, *ARRAYS)):
            owner = FlatView(**vars(self.view(self.call("as_vector", owner.view))))
        found = super().item(owner, key)
        if isinstance(owner, FlatView) and isinstance(found, View):
            return self.mapped(lambda element: element, found)  # NumPy copies
        return _as_list(found) if isinstance(owner, Rows) and isinstance(found, View) else found

    def set_item(self, owner: Value, key: Value, value: Value) -> None:
        owner, key, value = map(self.present, (owner, key, value))
        match owner:
            case Table():
                self.call("dict.__setitem__", owner, key, value)
            case List() if isinstance(key, slice):
                self.call("list.__setitem__", owner, key, value)
            case List():
                self.set_list_item(owner, self.position(key, self.length(owner), "a list"), value)
            case Flat(view=view) if not isinstance(key, (slice, *ARRAYS)):
                self.put(view, self.unravelled(self.position(key, owner.count, "`flat`"), view.shape), value)
            case Component(whole=whole, position=position):
                change = partial(self._with_part, position)
                self.assign_subscript(whole, key, self.mapped(change, self.subscript(whole, key), value))
            case Rows() if not isinstance(key, tuple):
                self.decline("replacing a row of a list of lists")
            case Listed() | Flat():
                self.decline(f"this change to {describe(owner)}")
            case _ if isinstance(owner, ARRAYS):
                self.assign_subscript(self.view(owner), key, value)
            case _:
                raise TypeError(f"{describe(owner)} has no items to assign")

    def _with_part(self, position: int, whole: Operand, part: Value) -> Operand:
        parts = list(self.parts(whole))
        parts[position] = self.converted(part, parts[position].dtype)
        return self.joined_parts(parts[0], parts[1], whole.dtype)

    def delete_item(self, owner: Value, key: Value) -> None:
        if isinstance(owner, Rows):
            self.decline("deleting a row of a list of lists")
        if isinstance(owner, List) and isinstance(key, slice) and key.step is None:
            self.call("list.__setitem__", owner, key, None)
        elif isinstance(owner, List | Table) and not isinstance(key, slice):
            self.call("list.pop" if isinstance(owner, List) else "dict.pop", owner, key)
        else:
            self.refuse("this `del`", "make a new list or array of what is left")

    def operate(self, name: str, *values: Value) -> Value:
        if {type(each) for each in values if isinstance(each, ARRAYS)} == {Rows}:
            self.decline("an operator on a list of lists")
        has_arrays = any(isinstance(each.value if isinstance(each, Maybe) else each, ARRAYS) for each in values)
        if name not in ("equal", "not_equal") or (has_arrays and None not in values):
            values = tuple(map(self.present, values))
        a, b = values[0], values[-1]
        if name in _ORDERS and isinstance(a, tuple) and isinstance(b, tuple):
            return self._in_order(name, a, b)
        if any(isinstance(each, List) for each in values) and not has_arrays:
            if name == "add" and all(isinstance(each, List | Listed) for each in values):
                self.call("list.extend", result := self.call("builtins.list", a), b)
                return result
            if name == "multiply":
                return self.call("list.__mul__", *(values if isinstance(a, List) else values[::-1]))
        return super().operate(name, *values)

    def _in_order(self, name: str, a: tuple[Value, ...], b: tuple[Value, ...]) -> Operand:
        """The first items that differ decide."""
        result = self.compare(name, ZERO + len(a), ZERO + len(b))
        for x, y in reversed(list(zip(a, b, strict=False))):
            decides = self.is_true(self.operate(name.removesuffix("_equal"), x, y))
            result = self.either(decides, self.both(self._are_the_same(x, y), result))
        return result

    def _are_the_same(self, a: Value, b: Value) -> Operand:
        if a is None or b is None:
            other = b if a is None else a
            return self.negated(other.is_there) if isinstance(other, Maybe) else TRUE if other is None else FALSE
        if isinstance(a, Table | Range) or isinstance(b, Table | Range):
            self.refuse("a comparison of dictionaries, sets or ranges", "compare their lengths and items")
        if isinstance(b, Maybe) and not isinstance(a, Maybe):
            a, b = b, a
        if isinstance(a, Maybe):
            sides = (partial(self._are_the_same, each, b) for each in (a.value, None))
            return self.truth(self.either_of(a.is_there, *sides))
        if isinstance(a, List) or isinstance(b, List):
            are_lists = isinstance(a, List | Listed) and isinstance(b, List | Listed)
            return self.is_true(self.call("list.__eq__", a, b)) if are_lists else FALSE
        return super()._are_the_same(a, b)

    def is_true(self, value: Value) -> Operand:
        if isinstance(value, Maybe):
            return self.truth(self.either_of(value.is_there, partial(self.is_true, value.value), lambda: FALSE))
        if isinstance(value, Table | Range | Rows):
            return self.truth(self.call("builtins.len", value))
        return super().is_true(value)
