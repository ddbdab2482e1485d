"""Dictionaries and sets, whose keys and values are numbers or tuples of numbers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from clarray.ops.ir.dtypes import INT64
from clarray.ops.loops.frontend.composites import Live, Table
from clarray.ops.loops.frontend.library.table import FUNCTIONS, declared_items, inlined_as, known_as
from clarray.ops.loops.frontend.lists import ItemType
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import List, Sequence, Value
from clarray.ops.loops.operands import ONE, UINT64, ZERO, Affine, affine, constant
from clarray.ops.loops.operations import HIGH_WORD, bits_of

_FIRST_SLOTS = 8
_MIXER = constant(0x9E3779B97F4A7C15, UINT64)
_NO_DEFAULT: Any = object()


def _find(table: Any, key: Any, code: int) -> int:
    """The key's entry, or else -1 less the slot in which it would go."""
    mask = len(table.slots) - 1
    at = code & mask
    while table.slots[at] >= 0:
        entry: int = table.slots[at]
        if table.codes[entry] == code and table.keys[entry] == key:
            return entry
        at = (at + 1) & mask
    return -1 - at


def _rebuild(table: Any) -> None:
    """Drop the entries that were removed, and leave three slots in four free."""
    kept = 0
    for entry in range(len(table.codes)):
        if table.codes[entry] >= 0:
            table.codes[kept], table.keys[kept] = table.codes[entry], table.keys[entry]
            if table.values is not None:
                table.values[kept] = table.values[entry]
            kept += 1
    while len(table.codes) > kept:
        table.codes.pop()
        table.keys.pop()
        if table.values is not None:
            table.values.pop()
    table.removed[0] = 0
    size = _FIRST_SLOTS
    while size < 4 * kept:
        size *= 2
    table.slots.clear()
    while len(table.slots) < size:
        table.slots.append(-1)
    for entry in range(kept):
        at = table.codes[entry] & (size - 1)
        while table.slots[at] >= 0:
            at = (at + 1) & (size - 1)
        table.slots[at] = entry


def _put(table: Any, key: Any, code: int, value: Any) -> None:
    entry = _find(table, key, code)
    if entry < 0:
        table.slots[-1 - entry] = len(table.codes)
        table.codes.append(code)
        table.keys.append(key)
        if table.values is not None:
            table.values.append(value)
        if 2 * len(table.codes) > len(table.slots):
            _rebuild(table)
    elif table.values is not None:
        table.values[entry] = value


def _new(t: Statements, keys: ItemType | None, values: ItemType | None, has_values: bool) -> Table:
    if t.rules.has_weak_numbers:
        t.refuse("a dictionary or a set", "use an array that the keys index")
    lists = t.new_list(declared=keys), t.new_list(declared=values) if has_values else None, t.new_list()
    table = Table(*lists, t.new_list((affine(-1),) * _FIRST_SLOTS), t.allocate((ONE,), INT64))
    t.put(table.removed, (ZERO,), ZERO)
    return table


def _hash(t: Statements, table: Table, key: Value) -> Affine:
    """Of a key in the table's own types. It is at least zero."""
    code = constant(0, UINT64)
    for number in key if table.keys.has_tuples else [key]:
        for part in t.parts(number)[: 1 + (number.dtype.kind == "c")]:
            bits = t.cast(t.compute(bits_of(part.dtype), part) if part.dtype.kind == "f" else part, UINT64)
            bits = t.exactly("bitwise_xor", code, bits)  # both words of a product, so that every bit of it counts
            code = t.exactly("bitwise_xor", t.exactly("multiply", bits, _MIXER), t.compute(HIGH_WORD, bits, _MIXER))
    return t.integer(t.exactly("right_shift", code, constant(1, UINT64)))


def _entry(t: Statements, table: Table, key: Value) -> Affine:
    """Negative if there is none."""
    key, is_same = t.sought(table.keys, key)
    return t.integer(t.either_of(is_same, lambda: t.routine(_find, table, key, _hash(t, table, key)), lambda: -ONE))


def _values_of(table: Table) -> List:
    if table.values is None:
        raise TypeError("a set has no values")
    return table.values


@known_as("builtins.dict", "typed.Dict")
def new_dict(t: Statements) -> Table:
    return _new(t, None, None, has_values=True)


@known_as("typed.Dict.empty")
def typed_dict(t: Statements, key_type: Value, value_type: Value, n_keys: Value = None) -> Table:
    return _new(t, declared_items(key_type), declared_items(value_type), has_values=True)


@known_as("builtins.set", "set.copy")
def new_set(t: Statements, iterable: Value = None) -> Table:
    table = _new(t, None, None, has_values=False)
    if iterable is not None:
        t.routine(update, table, iterable)
    return table


@known_as("table.__len__")
def length(t: Statements, table: Table) -> Affine:
    return t.length(table.codes) - cast(Affine, t.at(table.removed, (ZERO,)))


@known_as("table.__contains__")
def contains(t: Statements, table: Table, key: Value) -> Value:
    return t.compare("less_equal", ZERO, _entry(t, table, key))


@known_as("dict.__getitem__")
def value_for(t: Statements, table: Table, key: Value) -> Value:
    t.require(entry := _entry(t, table, key), KeyError, "the key is not in the dictionary")
    return t.list_item(_values_of(table), entry)


def _admitted_key(t: Statements, table: Table, key: Value) -> Value:
    """As in Numba, the first key gives the type. Later integers may become floats, but it may not."""
    held = t.admitted(table.keys, key)
    pairs = zip(key, held, strict=True) if table.keys.has_tuples else [(key, held)]
    is_widened = any(t.number(old).dtype.kind in "biu" and new.dtype.kind in "fc" for old, new in pairs)
    if is_widened and not t.is_declared(table.keys):
        message = "this dictionary's first key is an integer, and others are floats: convert with int() or float()"
        t.require(t.length(table.keys) - 1, TypeError, message)
    return held


@known_as("dict.__setitem__")
def put(t: Statements, table: Table, key: Value, value: Value) -> None:
    key = _admitted_key(t, table, key)
    t.routine(_put, table, key, _hash(t, table, key), t.admitted(_values_of(table), value))


@known_as("set.add")
def add(t: Statements, table: Table, key: Value) -> None:
    key = t.admitted(table.keys, key)
    t.routine(_put, table, key, _hash(t, table, key), None)


@known_as("dict.get")
def get(t: Statements, table: Table, key: Value, default: Value = None) -> Value:
    is_there = t.compare("less_equal", ZERO, entry := _entry(t, table, key))
    return t.either_of(is_there, lambda: t.list_item(_values_of(table), entry), lambda: default)


@known_as("dict.pop", "set.remove")
def pop(t: Statements, table: Table, key: Value, default: Value = _NO_DEFAULT) -> Value:
    entry = _entry(t, table, key)

    def remove() -> Value:
        t.set_list_item(table.codes, entry, affine(-1))
        t.put(table.removed, (ZERO,), t.operate("add", t.at(table.removed, (ZERO,)), ONE))
        return table.values and t.list_item(table.values, entry)

    if default is not _NO_DEFAULT:
        return t.either_of(t.compare("less_equal", ZERO, entry), remove, lambda: default)
    t.require(entry, KeyError, "the key is not there")
    return remove()


FUNCTIONS["set.discard"] = lambda t, table, key: pop(t, table, key, None)


def _entries(t: Statements, table: Table, item: Callable[[Affine], Value]) -> Sequence:
    """A loop over them that may add or remove one checks that it has not."""
    with t.only_if(t.truth(t.at(table.removed, (ZERO,)))):
        t.routine(_rebuild, table)
    count = t.length(table.keys)

    def count_now() -> Affine:
        is_same = t.both(t.compare("equal", t.length(table.keys), count), t.compare("equal", length(t, table), count))
        t.check(is_same, RuntimeError, f"{'dictionary' if table.values else 'set'} changed size during iteration")
        return count

    return Live(count, item, lists=(table.keys, replace(table.keys, length=table.removed)), count_now=count_now)


@known_as("dict.keys")
def keys(t: Statements, table: Table) -> Sequence:
    return _entries(t, table, lambda k: t.list_item(table.keys, k))


@known_as("dict.values")
def values(t: Statements, table: Table) -> Sequence:
    return _entries(t, table, lambda k: t.list_item(_values_of(table), k))


@known_as("dict.items")
def items(t: Statements, table: Table) -> Sequence:
    return _entries(t, table, lambda k: (t.list_item(table.keys, k), t.list_item(_values_of(table), k)))


@known_as("dict.clear", "set.clear")
def clear(t: Statements, table: Table) -> None:
    for each in filter(None, (table.keys, table.values, table.codes)):
        t.resize(each, ZERO)
    t.routine(_rebuild, table)


@known_as("dict.setdefault")
def setdefault(t: Statements, table: Table, key: Value, default: Value) -> Value:
    with t.only_if(t.negated(contains(t, table, key))):
        put(t, table, key, default)
    return value_for(t, table, key)


@inlined_as("set.update")
def update(own: Any, others: Any) -> None:
    for key in others:
        own.add(key)


@inlined_as("set.union")
def union(own: Any, others: Any) -> Any:
    result = set(own)
    update(result, others)
    return result


@inlined_as("set.intersection")
def intersection(own: Any, others: Any) -> Any:
    return {key for key in others if key in own}


@inlined_as("set.difference")
def difference(own: Any, others: Any) -> Any:
    unwanted = set(others)
    return {key for key in own if key not in unwanted}
