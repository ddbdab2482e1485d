"""What a function's bytecode names: outside variables, attributes and imports."""

import dis
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_ATTRIBUTE_USES = (*_ATTRIBUTE_LOADS, "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM")
_FIELD_ATTRIBUTE = re.compile(r"\.(\w+)(?=[^{}]*})")  # as in "{0.rate}"


class Reference(NamedTuple):
    """A global or closure variable, with the attributes that are taken from it at once, as in `np.linalg.norm`."""

    is_global: bool
    name: str
    attributes: tuple[str, ...]
    line: int


@dataclass
class Mentions:
    references: list[Reference] = field(default_factory=list)
    # A name, with dots if it is relative; whether it is no `from` import, and so binds the outermost package; a line.
    imports: list[tuple[str, bool, int]] = field(default_factory=list)
    attributes: dict[str, int] = field(default_factory=dict)  # those in no reference, each with a line
    assigned: set[str] = field(default_factory=set)  # the attributes that it assigns to
    obstacle: tuple[str, int] | None = None  # what no replay can do, and its line
    catches_any: bool = False  # whether it may catch a TypeError or an AttributeError
    has_loops: bool = False
    matches_classes: bool = False  # a class pattern reads attributes that the code need not name


@lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    """Of the code and of all the functions that it defines."""
    found = Mentions()
    _scan(code, frozenset(code.co_freevars), found)
    return found


def _instructions(code: CodeType) -> Iterator[tuple[dis.Instruction, bool]]:
    """Each, with whether a jump can lead to it."""
    is_target = False
    for step in dis.get_instructions(code):
        is_target |= step.is_jump_target
        if step.opname != "EXTENDED_ARG":
            yield step, is_target
            is_target = False


def _scan(code: CodeType, outside: frozenset[str], found: Mentions) -> None:
    steps, targets = zip(*_instructions(code), strict=True)
    is_in_reference = False
    for index, step in enumerate(steps):
        operation, name = step.opname, step.argval
        line = (step.positions and step.positions.lineno) or code.co_firstlineno
        found.has_loops |= "BACKWARD" in operation or operation == "FOR_ITER"
        if is_in_reference and operation in _ATTRIBUTE_LOADS and not targets[index]:
            last = found.references[-1]
            found.references[-1] = last._replace(attributes=(*last.attributes, name))
            continue
        if name == "__class__" and steps[index - 1].argval == "super":
            continue  # what `super()` takes by itself
        is_outside = operation.endswith("_GLOBAL") or (operation.endswith("_DEREF") and name in outside)
        is_in_reference = is_outside and operation.startswith("LOAD")
        if is_in_reference:
            found.references.append(Reference(operation.endswith("_GLOBAL"), name, (), line))
        elif is_outside:
            found.obstacle = found.obstacle or (f"it assigns to the outside variable `{name}`", line)
        elif operation == "LOAD_BUILD_CLASS":
            found.obstacle = found.obstacle or ("it defines a class", line)
        elif operation in _ATTRIBUTE_USES:
            found.assigned.update([name] * (operation == "STORE_ATTR"))
            if name != "__class__" or steps[index + 1].argval not in ("__name__", "__qualname__"):
                found.attributes.setdefault(name, line)
        elif operation == "IMPORT_NAME":
            found.imports.append(("." * steps[index - 2].argval + name, steps[index - 1].argval is None, line))
        elif operation in ("CHECK_EXC_MATCH", "CHECK_EG_MATCH"):
            caught = str(steps[index - 1].argval)
            found.catches_any |= not caught.endswith("Error") or caught in ("AttributeError", "TypeError")
            otherwise = steps[index + 1].argval  # where the jump to the next clause leads
            found.catches_any |= any(each.offset == otherwise and each.opname == "POP_TOP" for each in steps)
        elif operation == "PUSH_EXC_INFO":
            found.catches_any |= steps[index + 1].opname == "POP_TOP"  # a bare `except`
        elif operation == "MATCH_CLASS":
            found.matches_classes = True
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _scan(constant, outside.intersection(constant.co_freevars), found)
        elif isinstance(constant, str) and "{" in constant:
            found.attributes.update(dict.fromkeys(_FIELD_ATTRIBUTE.findall(constant), code.co_firstlineno))
