"""The state of one call that is being inlined."""

import ast
from dataclasses import dataclass, field
from types import FunctionType

from clarray.ops.loops.builder import Scope
from clarray.ops.loops.frontend.environment import Options
from clarray.ops.loops.frontend.liveness import Liveness
from clarray.ops.loops.frontend.values import Value
from clarray.ops.loops.operands import next_serial


@dataclass
class Arrival:
    """The end of a path, which goes on where it meets others."""

    scope: Scope
    variables: dict[str, Value]


@dataclass
class Meeting:
    """The end of a block, and the paths that jump there."""

    label: int = field(default_factory=next_serial)
    arrivals: list[Arrival] = field(default_factory=list)


@dataclass
class Frame:
    function: FunctionType  # whose globals and closure it sees
    name: str
    statements: list[ast.stmt]
    liveness: Liveness
    options: Options
    variables: dict[str, Value]
    local_names: frozenset[str]
    enclosing: "Frame | None" = None  # of a nested function
    is_library: bool = False
    returns: Meeting = field(default_factory=Meeting)
    loops: list[tuple[Meeting, Meeting]] = field(default_factory=list)  # for `break` and for `continue`


@dataclass(frozen=True, eq=False)
class Closure:
    definition: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: tuple[Value, ...]


class UnboundError(NameError):
    """A local name with no value yet. In a loop, an earlier turn may turn out to give it one."""


class Dispatch(ast.While):
    """A loop that stands for jumps. Constants may rule out all ways into a branch, whose names then have no values."""
