"""Symbols: integers that stand for parameters, so that work done for some values can be reused for others.

Ordinary code runs on symbols as it does on integers. Their `Log` notes the arithmetic, and a guard for each
comparison that steers the code. For any values that pass the guards the code would take the same path, so the log,
compiled to a Python function, gives the result that the code would.

That holds because a symbol shows its value only through a guard. Where Python needs a true integer, as `range` does,
the guard is that the value stays the same. A symbol hashes by identity, which suits the caches of pure functions.
Code that looks for equal numbers in order to decide something must use `Twins` instead of a dictionary.

The planner and the executor run on symbols for extents and offsets. `jit` runs the user's code on a subclass that can
pass for any number: see `live.py`.
"""

import dataclasses
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from math import inf
from typing import Any, Generic, Self, TypeVar

Result = TypeVar("Result")
Item = TypeVar("Item")

_INFIX: dict[Callable[..., Any], str] = {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/", operator.floordiv: "//",
    operator.mod: "%", operator.pow: "**", operator.lshift: "<<", operator.rshift: ">>", operator.and_: "&",
    operator.or_: "|", operator.xor: "^",
    operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "==",
}  # fmt: skip
_IDENTITIES: dict[Callable[..., Any], int] = {operator.add: 0, operator.sub: 0, operator.mul: 1, operator.floordiv: 1}

_MOST_VARIANTS = 24
_MOST_KEPT, _MOST_SEEN = 32, 128  # results; hashes of numbers
_FREE_ATTEMPTS = 4


def _resolved(x: Any) -> Any:
    """The simplest thing that guards have shown `x` to equal."""
    while type(x) is Symbol and x.equal is not None:
        x = x.equal
    return x


def _value(x: Any) -> Any:
    return x.value if type(x) is Symbol else x


def _computed(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    a, b = _resolved(a), _resolved(b)
    if type(a) is not Symbol:
        if type(b) is not Symbol:
            return function(a, b)
        if function is operator.add or function is operator.mul:
            a, b = b, a
    if a is b and function is operator.floordiv and a.low > 0:
        return 1
    if type(b) is int and type(a.value) is int:
        if b == _IDENTITIES.get(function):
            return a
        if b == 0 and function is operator.mul:
            return 0
    log: Log = (a if type(a) is Symbol else b).log
    return log.define(f"{{}} {_INFIX[function]} {{}}", (a, b), function(_value(a), _value(b)))


def _decided(function: Callable[[Any, Any], bool], symbol: "Symbol", other: Any) -> bool:
    """The outcome of a comparison, with a guard unless earlier ones imply it."""
    outcome = function(symbol.value, _value(other))
    a, b = _resolved(symbol), _resolved(other)
    if a is b or (type(a) is not Symbol and type(b) is not Symbol):
        return outcome
    is_equality = function is operator.eq
    if type(b) is int and type(a.value) is int:
        if (not a.low <= b <= a.high) if is_equality else function(a.low, b) == function(a.high, b):
            return outcome
        for edge in () if is_equality else (b - 1, b, b + 1):
            if function(edge, b) != outcome:
                a.low, a.high = (max(a.low, edge + 1), a.high) if edge < a.value else (a.low, min(a.high, edge - 1))
    symbol.log.require(f"{'' if outcome else 'not '}{{}} {_INFIX[function]} {{}}", (a, b))
    if is_equality and outcome:
        if type(b) is not Symbol:
            a.equal = a.value
        elif type(a) is not Symbol:
            b.equal = b.value
        elif type(a.value) is type(b.value):
            b.equal, a.low, a.high = a, max(a.low, b.low), min(a.high, b.high)
    return outcome


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def plain(self: "Symbol", other: Any) -> Any:
        return self.combined(function, other)

    def reflected(self: "Symbol", other: Any) -> Any:
        return self.combined(function, other, is_reflected=True)

    return plain, reflected


def _comparison(function: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    def method(self: "Symbol", other: Any) -> Any:
        return self.compared(function, other)

    return method


class Symbol:
    """A parameter, or a value that was computed from parameters."""

    __slots__ = ("equal", "high", "log", "low", "name", "value")
    __hash__ = object.__hash__

    def __init__(self, log: "Log", name: str, value: Any) -> None:
        self.log, self.name, self.value = log, name, value
        self.equal: Any = None
        self.low, self.high = -inf, inf  # the bounds that guards have set

    def fixed(self) -> Any:
        """The value, which from now on must stay the same."""
        _decided(operator.eq, self, self.value)
        return self.value

    def combined(self, function: Callable[[Any, Any], Any], other: Any, is_reflected: bool = False) -> Any:
        if not isinstance(other, _NUMBERS):
            return NotImplemented
        return _computed(function, other, self) if is_reflected else _computed(function, self, other)

    def compared(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        return _decided(function, self, other) if isinstance(other, _NUMBERS) else function(self.fixed(), other)

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift)
    __and__, __rand__ = _arithmetic(operator.and_)
    __or__, __ror__ = _arithmetic(operator.or_)
    __xor__, __rxor__ = _arithmetic(operator.xor)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__ = _comparison(operator.eq)

    def __bool__(self) -> bool:
        return not _decided(operator.eq, self, 0)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return apply(abs, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def bit_length(self) -> Any:
        return apply(int.bit_length, self)

    def __index__(self) -> int:
        return operator.index(self.fixed())

    def __float__(self) -> float:
        return float(self.fixed())

    def __str__(self) -> str:
        return str(self.fixed())


_NUMBERS = (int, float, Symbol)
_PLAIN = frozenset((bool, bytes, int))


def _parts(data: Any) -> Sequence[Any]:
    """Symbols may lie in tuples, lists, and dataclasses that compare by value."""
    if isinstance(data, tuple | list):
        return data
    parameters = getattr(type(data), "__dataclass_params__", None)
    return [getattr(data, each.name) for each in dataclasses.fields(data)] if parameters and parameters.eq else ()


def _symbols_in(data: Any) -> Iterator[Symbol]:
    stack = [data]
    while stack:
        if type(item := stack.pop()) is Symbol:
            yield item
        elif type(item) is not int:
            stack += _parts(item)


def has_symbols(data: Any) -> bool:
    return next(_symbols_in(data), None) is not None


def present_values(data: Any) -> Any:
    """`data` with values in place of its symbols, and with no guard."""
    kind = type(data)
    if kind is Symbol:
        return data.value
    if kind is int or not (parts := _parts(data)):
        return data
    values = list(map(present_values, parts))
    if all(map(operator.is_, values, parts)):
        return data
    return kind(values) if kind is tuple or kind is list else kind(*values)


def fixed(numbers: Any) -> Any:
    """Nested tuples with values in place of their symbols, which from now on must stay the same."""
    if type(numbers) is tuple:
        return tuple(map(fixed, numbers))
    return numbers.fixed() if type(numbers) is Symbol else numbers


def apply(function: Callable[..., Result], *arguments: Any) -> Result:
    """The result of a pure function. Given symbols, it is a symbol, and the function's choices need no guards."""
    if _PLAIN.issuperset(map(type, arguments)) or (symbol := next(_symbols_in(arguments), None)) is None:
        return function(*arguments)
    if function in _INFIX:
        result: Result = _computed(function, *arguments)
    else:
        result = symbol.log.call(function, arguments, function(*present_values(arguments)))
    return result


def _names(symbols: Any) -> str:
    return f"({''.join(f'{_names(each)},' for each in symbols)})" if type(symbols) is tuple else str(symbols.name)


class Log:
    """What code has done with one set of symbols, as the lines of a Python function."""

    keeps_unused = False  # results that nothing needs

    def __init__(self, numbers: tuple[Any, ...], steady: int = 0) -> None:
        """`numbers` lie in nested tuples. `parameters` has a symbol for each, but in the first `steady` parts."""
        self._lines: dict[str, tuple[Symbol | None, list[str]]] = {}  # the result, unless it is a guard; the names used
        self._constants: dict[str, Any] = {}
        self._count = 0
        wholes, symbols = tuple(map(self._new_symbol, numbers[:steady])), self._symbols_for(numbers[steady:])
        self.parameters, self._unpacking = numbers[:steady] + symbols, _names(wholes + symbols)
        for whole in wholes:
            self.require("{} == {}", (whole, whole.value))

    def _symbols_for(self, data: Any) -> Any:
        if type(data) is tuple:
            return tuple(map(self._symbols_for, data))
        return self._new_symbol(data)

    def _new_symbol(self, value: Any) -> Symbol:
        self._count += 1
        return self._class_for(value)(self, f"v{self._count}", value)

    def _class_for(self, value: Any) -> type[Symbol]:
        return Symbol

    def _constant(self, value: Any) -> str:
        if type(value) is int and value.bit_length() < 64:
            return f"({value})" if value < 0 else str(value)
        self._constants[name := f"c{id(value)}"] = value
        return name

    def _text(self, data: Any, used: list[str]) -> str | None:
        """An expression that makes `data`, or None if it has no symbols."""
        kind = type(data)
        if issubclass(kind, Symbol):
            if not issubclass(type(data := _resolved(data)), Symbol):
                return self._constant(data)
            used.append(data.name)
            return str(data.name)
        parts = () if kind is int else _parts(data)
        texts = [self._text(part, used) for part in parts]
        if not any(texts):
            return None
        listed = "".join(f"{text or self._constant(part)}," for text, part in zip(texts, parts, strict=True))
        if kind is tuple or kind is list:
            return f"({listed})" if kind is tuple else f"[{listed}]"
        name = self._constant(kind)
        return f"new({name}, ({listed}))" if isinstance(data, tuple) else f"{name}({listed})"

    def _line(self, template: str, operands: Sequence[Any]) -> tuple[str, list[str]]:
        used: list[str] = []
        return template.format(*[self._text(each, used) or self._constant(each) for each in operands]), used

    def define(self, template: str, operands: Sequence[Any], value: Any) -> Any:
        text, used = self._line(template, operands)
        if text not in self._lines:
            self._lines[text] = self._new_symbol(value), used
        return self._lines[text][0]

    def call(self, function: Callable[..., Any], operands: Sequence[Any], value: Any) -> Any:
        """The symbol for `function(*operands)`, which now has this value."""
        return self.define(f"{{}}({', '.join(['{}'] * len(operands))})", (function, *operands), value)

    def require(self, template: str, operands: Sequence[Any]) -> None:
        text, used = self._line(f"if not ({template}): return None", operands)
        self._lines.setdefault(text, (None, used))

    def compiled(self, result: Any) -> Callable[[Any], Any]:
        """A function from other numbers to their `result`, or to None if they fail a guard. This ends the log."""
        last, used = self._line("return {}", [result])
        body, needed = [last], set(used)
        for text, (symbol, used) in reversed(self._lines.items()):
            if symbol is None or self.keeps_unused or symbol.name in needed:
                body.append(text if symbol is None else f"{symbol.name} = {text}")
                needed.update(used)
        source = "\n ".join(["def bind(numbers):", f"{self._unpacking} = numbers", *reversed(body)])
        scope = {**self._constants, "new": tuple.__new__}
        exec(compile(source, "<clarray parameters>", "exec"), scope)
        self._lines, self._constants, self.parameters = {}, {}, ()  # caches may keep some symbols for a while
        function: Callable[[Any], Any] = scope["bind"]
        return function


class Twins(Generic[Item]):
    """Finds earlier items with equal numbers. Its `with` block ends with a guard that the same ones are equal."""

    def __init__(self) -> None:
        self._firsts: dict[Hashable, Item] = {}
        self._rows: defaultdict[Hashable, list[tuple[tuple[int, ...], bool]]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for rows in self._rows.values():
            compared = tuple([row for row in rows if row[1] is not True])
            if len(compared) > 1 and type(pattern := apply(_pattern, compared)) is Symbol:
                pattern.fixed()

    def first(self, kind: Hashable, numbers: tuple[int, ...], item: Item, is_unique: bool = False) -> Item:
        """The first item of this kind that had these numbers. One that `is_unique` counts as equal to no other."""
        self._rows[kind].append((numbers, is_unique))
        return item if _value(is_unique) else self._firsts.setdefault((kind, *map(_value, numbers)), item)


def _pattern(rows: Sequence[tuple[tuple[int, ...], bool]]) -> object:
    firsts: dict[tuple[int, ...], int] = {}
    return [k if is_unique else firsts.setdefault(numbers, k) for k, (numbers, is_unique) in enumerate(rows)]


class Variants(Generic[Result]):
    """A pure function of integers in nested tuples of one form, which runs as seldom as it can.

    The first `patience` sets of numbers are given to it as they are, since most never change. After that it runs on
    symbols, and each run gives a variant that serves all numbers that pass its guards. If the first part of the numbers
    has never changed, it stays plain: a variant for a loop that only moves is quicker to make and to call.
    """

    __slots__ = ("_credit", "_first_part", "_function", "_misses", "_patience", "_variants")

    def __init__(self, function: Callable[..., Result], patience: int) -> None:
        self._function, self._patience = function, patience
        self._variants: list[Callable[[Any], Result | None]] = []  # the latest to be used is first
        self._misses = 0
        self._credit = _FREE_ATTEMPTS  # runs on symbols cost more, so they become rare unless variants get used
        self._first_part: Any = None  # until it changes

    def from_variant(self, numbers: tuple[Any, ...]) -> Result | None:
        for variant in (variants := self._variants):
            if (result := variant(numbers)) is not None:
                if variant is not variants[0]:
                    self._variants = [variant, *(each for each in variants if each is not variant)]
                self._credit = _FREE_ATTEMPTS
                return result
        return None

    def from_function(self, numbers: tuple[Any, ...], *context: Any) -> Result:
        """`context` is passed on to the function, whose result must not depend on it."""
        self._first_part = numbers[:1] if not self._misses or numbers[:1] == self._first_part else None
        self._misses += 1
        if self._misses <= self._patience or (self._credit <= 0 and self._misses.bit_count() > 1):
            return self._function(*context, numbers)
        self._credit -= 1
        log = Log(numbers, steady=self._misses > 1 and self._first_part is not None)
        symbolic = self._function(*context, log.parameters)
        self._variants = [log.compiled(symbolic), *self._variants[: _MOST_VARIANTS - 1]]
        result: Result = present_values(symbolic)
        return result


class Parameterised(Variants[Result]):
    """`Variants`, whose results are kept for the numbers that it ran for, and for those that soon come again.

    `seen` has the hashes of the latest others. If several share one, "soon" counts the calls of them all.
    """

    __slots__ = ("_kept", "_seen")

    def __init__(self, function: Callable[..., Result], patience: int, seen: set[int] | None = None) -> None:
        super().__init__(function, patience)
        self._kept: dict[int, tuple[Any, Result]] = {}  # by hash
        self._seen = set[int]() if seen is None else seen

    def __call__(self, numbers: tuple[Any, ...], *context: Any) -> Result:
        kept = self._kept.get(key := hash(numbers))
        if kept is not None and kept[0] == numbers:
            return kept[1]
        if (result := self.from_variant(numbers)) is None:
            result = self.from_function(numbers, *context)
        elif key not in self._seen:
            if len(self._seen) >= _MOST_SEEN:
                self._seen.clear()
            self._seen.add(key)
            return result
        if len(self._kept) >= _MOST_KEPT:
            self._kept = dict(list(self._kept.items())[: self._patience])  # no variant may serve the first
        self._kept[key] = numbers, result
        return result
