"""A syntax tree from bytecode, for functions whose source Python has not kept.

Each stretch between jumps becomes one branch of a loop that dispatches on where to go next. Every
intermediate value gets a name of its own, so the stack holds only names and constants.
"""

import ast
import dis
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, NoReturn

from clarray._vectorize.accumulators import Loop

_IGNORED = (
    "RESUME", "NOP", "PRECALL", "PUSH_NULL", "COPY_FREE_VARS", "EXTENDED_ARG", "NOT_TAKEN", "END_FOR", "TO_BOOL",
)  # fmt: skip
_UNARY = {"UNARY_NEGATIVE": "-", "UNARY_NOT": "not ", "UNARY_INVERT": "~", "UNARY_POSITIVE": "+"}
_NEXT = "_next"
_LOOPS_END_WITH_A_POP = sys.version_info >= (3, 13)

# Gets the name and line of an instruction that has no translation.
Refusal = Callable[[str, int], NoReturn]


class Syntax(NamedTuple):
    statements: list[ast.stmt]
    loops: list[Loop]
    temporaries: set[str]  # names that are assigned once, and read only in the same block


class _Range(NamedTuple):
    """The variables of a `for` loop."""

    at: str
    stop: str
    step: str


class _Call(NamedTuple):
    """A call of `range`, which only a loop can use."""

    bounds: list[str]


class _Reader:
    def __init__(self, code: CodeType, names_a_number: Callable[[str], bool], refuse: Refusal) -> None:
        self._code, self._names_a_number, self._refuse = code, names_a_number, refuse
        self.statements: list[ast.stmt] = []
        self._stacks: dict[int, list[Any]] = {0: []}  # at the start of each stretch that is reached
        self._stack: list[Any] = []
        self._keywords: tuple[str, ...] = ()
        self._line, self._names = code.co_firstlineno, 0
        self._offset = 0
        self._emitted: list[tuple[int, ast.stmt]] = []  # each with the offset of its instruction
        self._loop_ends: dict[int, int] = {}  # by where the loop starts
        self.temporaries: set[str] = set()

    def loops(self) -> list[Loop]:
        return [[each for at, each in self._emitted if start <= at <= end] for start, end in self._loop_ends.items()]

    def _emit(self, text: str) -> None:
        for statement in ast.parse(text).body:
            for node in ast.walk(statement):
                node.lineno = node.end_lineno = self._line  # type: ignore[attr-defined]
            self.statements.append(statement)
            self._emitted.append((self._offset, statement))

    def _named(self, text: str) -> str:
        self._names += 1
        self._emit(f"_value{self._names} = {text}")
        self.temporaries.add(f"_value{self._names}")
        return f"_value{self._names}"

    def _pop(self, count: int) -> list[Any]:
        taken, self._stack = self._stack[len(self._stack) - count :], self._stack[: len(self._stack) - count]
        return taken

    def _is_number(self, item: Any) -> bool:
        """Whether this is a computed value or a literal, rather than a method or something outside."""
        return isinstance(item, str) and (item.startswith("(") or (item.startswith("_value") and "." not in item))

    def _outside(self, path: str) -> str:
        """A global or closure name, or an attribute of one. A number becomes a value like any other."""
        return self._named(path) if not path.startswith("_value") and self._names_a_number(path) else path

    def _go(self, target: int, stack: list[Any], condition: str = "True") -> None:
        """Values cross a jump in variables that belong to its target."""
        arrived = self._stacks.setdefault(target, list(stack))
        moves = []
        for depth, item in enumerate(stack):
            if self._is_number(item):
                arrived[depth] = f"_value{target}_{depth}"
                moves.append(f"{arrived[depth]} = {item}")
            elif item != arrived[depth]:
                self._refuse("a choice between tuples or functions", self._line)
        if target < self._offset:
            self._loop_ends[target] = self._offset
        self._emit(f"if {condition}: {'; '.join([*moves, f'{_NEXT} = {target}', 'continue'])}")

    def stretches(self) -> dict[int, list[ast.stmt]]:
        result: dict[int, list[ast.stmt]] = {}
        is_reached = False
        for step in dis.get_instructions(self._code):
            self._line = (step.positions and step.positions.lineno) or self._line
            if step.is_jump_target or step.offset == 0:
                if is_reached:
                    self._go(step.offset, self._stack)
                if is_reached := step.offset in self._stacks:
                    self._stack = list(self._stacks[step.offset])
                    self.statements = result[step.offset] = []
            self._offset = step.offset
            if is_reached and step.opname not in _IGNORED:
                is_reached = self._jump(step) if step.opcode in dis.hasjrel else self._run(step)
        return result

    def _jump(self, step: dis.Instruction) -> bool:
        """Returns whether the next instruction can follow."""
        name, target = step.opname, step.argval
        if name == "FOR_ITER":
            at, stop, stride = self._stack[-1]
            done = f"not ({at} < {stop} if {stride} > 0 else {stride} < 0 and {at} > {stop})"
            self._go(target, self._stack if _LOOPS_END_WITH_A_POP else self._stack[:-1], done)
            self._stack.append(self._named(at))
            self._emit(f"{at} += {stride}")
        elif name.endswith(("_TRUE", "_FALSE", "_OR_POP")):
            stack, (test,) = list(self._stack), self._pop(1)
            self._go(target, stack if name.endswith("_OR_POP") else self._stack, "not " * ("FALSE" in name) + test)
        elif name.startswith("JUMP"):
            self._go(target, self._stack)
            return False
        else:
            self._refuse(name, self._line)
        return True

    def _run(self, step: dis.Instruction) -> bool:
        name, value, stack = step.opname, step.argval, self._stack
        if name.startswith("RETURN_"):
            self._emit(f"return {_literal(value) if name == 'RETURN_CONST' else stack.pop()}")
            return False
        if "_FAST" in name and name != "LOAD_FAST_AND_CLEAR" and not name.startswith("DELETE"):
            actions = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            for action, variable in zip(actions, value if isinstance(value, tuple) else (value,), strict=True):
                if action == "LOAD":
                    stack.append(self._named(variable))
                else:
                    self._emit(f"{variable} = {stack.pop()}")
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT") or (name == "LOAD_COMMON_CONSTANT" and not callable(value)):
            stack.append(value if isinstance(value, tuple) else _literal(value))
        elif name in ("LOAD_GLOBAL", "LOAD_DEREF"):
            stack.append(self._outside(value))
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            owner = stack.pop()
            is_part = value in ("real", "imag") and self._is_number(owner)
            stack.append(self._named(f"{owner}.{value}") if is_part else self._outside(f"{owner}.{value}"))
        elif name in ("BINARY_OP", "COMPARE_OP") and "[" not in step.argrepr:
            symbol = step.argrepr.rstrip("=") if name == "BINARY_OP" else value
            left, right = self._pop(2)
            self._stack.append(self._named(f"{left} {symbol} {right}"))
        elif name in _UNARY or step.argrepr == "INTRINSIC_UNARY_POSITIVE":
            stack.append(self._named(_UNARY.get(name, "+") + stack.pop()))
        else:
            self._rearrange(step)
        return True

    def _rearrange(self, step: dis.Instruction) -> None:
        name, count, stack = step.opname, step.arg or 0, self._stack
        if name in ("POP_TOP", "POP_ITER"):
            del stack[dis.stack_effect(step.opcode) :]
        elif name == "COPY":
            stack.append(stack[-count])
        elif name == "SWAP":
            stack[-1], stack[-count] = stack[-count], stack[-1]
        elif name == "BUILD_TUPLE":
            items = self._pop(count)
            self._stack.append(items)
        elif name == "UNPACK_SEQUENCE" and type(stack[-1]) in (list, tuple):
            items = stack.pop()
            stack += reversed(items if isinstance(items, list) else list(map(_literal, items)))
        elif name == "KW_NAMES":
            self._keywords = self._code.co_consts[count]
        elif name in ("CALL", "CALL_KW"):
            keywords, self._keywords = stack.pop() if name == "CALL_KW" else self._keywords, ()
            callee, *given = self._pop(count + 1)
            labels = [""] * (count - len(keywords)) + [f"{each}=" for each in keywords]
            call = f"{callee}({', '.join(f'{label}{item}' for label, item in zip(labels, given, strict=True))})"
            self._stack.append(_Call(given) if callee == "range" else self._named(call))
        elif name == "GET_ITER" and isinstance(stack[-1], _Call):
            bounds = stack.pop().bounds
            bounds = ["0", *bounds, "1"] if len(bounds) == 1 else [*bounds, "1"]
            loop = _Range(*(self._named(f"{each} | 0") for each in bounds[:3]))  # only integers have `|`
            self.temporaries -= set(loop)
            stack += [loop] * (1 + dis.stack_effect(step.opcode, step.arg))  # from Python 3.15 a loop takes two places
        else:
            self._refuse(name, self._line)


def _literal(value: Any) -> str:
    return f"({ast.unparse(ast.Constant(value))})"


def body_of(code: CodeType, names_a_number: Callable[[str], bool], refuse: Refusal) -> Syntax:
    if code.co_exceptiontable:
        refuse("try", code.co_firstlineno)
    start, loop = ast.parse(f"{_NEXT} = 0\nwhile True: pass").body
    assert isinstance(loop, ast.While)
    reader = _Reader(code, names_a_number, refuse)
    loop.body = [
        ast.If(ast.parse(f"{_NEXT} == {offset}", mode="eval").body, statements, [])
        for offset, statements in reader.stretches().items()
    ]
    return Syntax([start, loop], reader.loops(), reader.temporaries)
