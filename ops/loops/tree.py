"""The loop tree: typed statements on numbers and on elements of arrays.

Control only ever jumps forwards, out of a `Block`. Calls are inlined, and whole-array statements are loops.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops.operands import Affine, Facts, Operand, Place, Var, next_serial, variables_in

Extents: TypeAlias = tuple[Affine, ...]


@dataclass(eq=False)
class Buffer:
    """Storage that shares no byte with any other. Arguments' buffers have the first numbers."""

    number: int
    dtype: DType
    site: Hashable = None  # for a local array, what in the source makes it


@dataclass(eq=False)
class Memory:
    """The storage behind an array variable: the one of `buffers` whose number is `selector`."""

    buffers: tuple[Buffer, ...]
    selector: Affine
    is_fresh: bool = False  # it was unused when it was made
    apart: set["Memory"] = field(default_factory=set)  # others that it is known to differ from
    serial: int = field(default_factory=next_serial)

    def may_be(self, other: "Memory") -> bool:
        """Whether both may be the same storage at one moment."""
        if self is other:
            return True
        is_apart = other in self.apart or self in other.apart or max(self, other, key=lambda m: m.serial).is_fresh
        return not is_apart and not set(self.buffers).isdisjoint(other.buffers)


@dataclass(eq=False)
class Base:
    """An array in memory. Slices of it are subscripts of it, so that dependence tests see each axis."""

    memory: Memory
    offset: Affine
    shape: Extents
    strides: Extents  # in elements
    is_writeable: bool = True
    may_repeat: bool = False  # whether different subscripts may name one element
    name: str = ""
    is_dense: bool = False  # whether it is known to lie in C order

    @property
    def dtype(self) -> DType:
        return self.memory.buffers[0].dtype

    @property
    def operands(self) -> Extents:
        return (self.memory.selector, self.offset, *self.strides)


class Failure(NamedTuple):
    """An exception. Its message has `{}` for each detail of the check that raises it."""

    kind: type[BaseException]
    message: str
    place: Place
    is_users: bool = False  # from `raise` or `assert`, so that the message stays as it is


@dataclass(eq=False)
class Let:
    var: Var
    op: Map | None  # with none, a copy. Operations never fail and have no effects
    args: tuple[Operand, ...]


@dataclass(eq=False)
class Assign:
    cell: Var
    value: Operand


@dataclass(eq=False)
class Load:
    var: Var
    base: Base
    index: Extents
    facts: Facts = ()


@dataclass(eq=False)
class Store:
    base: Base
    index: Extents
    value: Operand
    facts: Facts = ()


@dataclass(eq=False)
class Check:
    holds: Operand
    failure: Failure
    details: Extents = ()


@dataclass(eq=False)
class CheckIndex:
    """`var` is the index counted from the start, which must lie below `extent`."""

    var: Var
    index: Affine
    extent: Affine
    failure: Failure


@dataclass(eq=False)
class Allocate:
    """From here on the memory has room for this shape. Unless it `keeps` them, its old values are dead."""

    memory: Memory
    shape: Extents
    size: Affine
    keeps: bool = False


@dataclass(eq=False)
class Request:
    """The host acts on these values. After "finish" the program is over; after the others it goes on."""

    kind: str  # "finish", "print", "seed" or "window"
    values: tuple[Operand, ...]
    subject: Any = None  # the front end's value that is made of them


@dataclass(eq=False)
class If:
    test: Operand
    then: "Body"
    otherwise: "Body" = field(default_factory=list)


@dataclass(eq=False)
class Block:
    label: int
    body: "Body"


@dataclass(eq=False)
class Exit:
    """Go to the end of the enclosing block with this label."""

    label: int


@dataclass(eq=False)
class While:
    """Repeats until something in it leaves."""

    body: "Body"
    place: Place
    serial: int  # all variables that change in it are newer


@dataclass(eq=False)
class Verdict:
    """What the dependence tests found for a loop."""

    obstacle: str = ""  # why its iterations must run in order, if they must
    reductions: dict[Var, Map] = field(default_factory=dict)  # cells that it only combines values into
    updates: set[Var] = field(default_factory=set)  # the results of those combinations
    array_reductions: dict[Base, Map] = field(default_factory=dict)  # but for which it would be parallel
    skew: int | None = None  # of the wavefront that it forms with its inner loop
    is_aligned: bool = False  # only equal iterations of its inner loops, which are parallel, depend on each other
    is_trusted: bool = False  # it is parallel only by the word of `prange`


@dataclass(eq=False)
class For:
    """`counter` runs from 0 to below `count`."""

    counter: Var
    count: Affine
    body: "Body"
    place: Place
    kind: str = "range"  # "prange", or "array" for part of a whole-array operation
    verdict: Verdict = field(default_factory=lambda: Verdict("it is part of a serial algorithm"))
    is_step: bool = False  # work-items share its iterations
    joined: tuple[Place, ...] = ()  # of the inner loops whose iterations have become its own
    is_fast_math: bool = False  # it lies in a function whose sums may be reordered

    @property
    def serial(self) -> int:
        return self.counter.serial

    @property
    def is_parallel(self) -> bool:
        return not self.verdict.obstacle


Statement: TypeAlias = (
    Let | Assign | Load | Store | Check | CheckIndex | Allocate | Request | If | Block | Exit | While | For
)
Body: TypeAlias = list[Statement]
Access: TypeAlias = Load | Store


def operands_of(statement: Statement) -> tuple[Operand, ...]:
    """What it reads itself, without the statements inside it."""
    match statement:
        case Let(_, _, args):
            return args
        case Load(_, base, index):
            return (*base.operands, *index)
        case Store(base, index, value):
            return (*base.operands, *index, value)
        case Assign(_, value) | If(value) | For(_, value):
            return (value,)
        case Check(holds, _, details):
            return (holds, *details)
        case CheckIndex(_, index, extent):
            return (index, extent)
        case Allocate(memory, _, size):
            return (memory.selector, size)
        case Request(_, values):
            return values
    return ()


def target_of(statement: Statement) -> Var | None:
    match statement:
        case Let(var) | Load(var) | CheckIndex(var) | Assign(var) | For(var):
            return var
    return None


def bodies_of(statement: Statement) -> tuple[Body, ...]:
    if isinstance(statement, If):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, For | While | Block) else ()


def with_bodies(statement: Statement, bodies: Iterable[Body]) -> Statement:
    if isinstance(statement, If):
        return If(statement.test, *bodies)
    return replace(statement, body=next(iter(bodies))) if isinstance(statement, For | While | Block) else statement


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Each statement before those inside it."""
    pending = list(body)[::-1]
    while pending:
        yield (statement := pending.pop())
        for inner in bodies_of(statement)[::-1]:
            pending += inner[::-1]


def contains(body: Iterable[Statement], *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in walk(body))


def accesses_in(body: Iterable[Statement]) -> list[Access]:
    return [statement for statement in walk(body) if isinstance(statement, Load | Store)]


def read_in(body: Iterable[Statement]) -> dict[Var, None]:
    return dict.fromkeys(var for statement in walk(body) for var in variables_in(operands_of(statement)))


def defined_in(body: Iterable[Statement]) -> dict[Var, None]:
    return dict.fromkeys(var for statement in walk(body) if (var := target_of(statement)))


def written_in(body: Iterable[Statement]) -> set[Buffer]:
    return {buffer for each in walk(body) if isinstance(each, Store) for buffer in each.base.memory.buffers}


def allocated_in(body: Iterable[Statement]) -> set[Buffer]:
    """The buffers whose earlier values are dead."""
    fresh = (each for each in walk(body) if isinstance(each, Allocate) and not each.keeps)
    return {buffer for each in fresh for buffer in each.memory.buffers}


def leaves(body: Body) -> bool:
    """Whether something in it jumps out of it."""
    labels = {each.label for each in walk(body) if isinstance(each, Block)}
    return any(isinstance(each, Exit) and each.label not in labels for each in walk(body))
