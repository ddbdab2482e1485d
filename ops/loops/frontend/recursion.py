"""A function that calls itself, rewritten as a loop with a stack, since OpenCL has no recursion.

The body is cut into *blocks* at each such call and each jump. One loop runs whichever block is next. A call saves the
numbers that are needed after it, sets the parameters, and goes to the first block. The stacks grow outside that loop,
so that its variables can stay in registers.
"""

import ast
import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from types import FunctionType
from typing import Any

from clarray.ops.loops.frontend.environment import Environment, Options, Signature
from clarray.ops.loops.frontend.frames import Dispatch
from clarray.ops.loops.frontend.liveness import Liveness, Names, assigned_by
from clarray.ops.loops.frontend.values import Library

RESULT, _NEXT, _CALLERS = "the result of the call", "the next block", "the waiting calls"
_DEPTH, _ROOM = "the depth of the calls", "the room in the stacks"
_ITERATORS = ("enumerate", "zip", "reversed")


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _assign(names: str | list[str], value: ast.expr) -> ast.stmt:
    if isinstance(names, str):
        return ast.Assign([ast.Name(names, ast.Store())], value)
    return ast.Assign([ast.Tuple([ast.Name(each, ast.Store()) for each in names], ast.Store())], value)


def _call(name: str, *args: ast.expr) -> ast.expr:
    function: Any = Library(name)
    return ast.Call(ast.Constant(function), list(args), [])


def _jumps_out(node: ast.AST, in_loop: bool = False) -> bool:
    if isinstance(node, ast.Return | ast.Break | ast.Continue):
        return isinstance(node, ast.Return) or not in_loop
    if isinstance(node, ast.For | ast.While):
        return any(_jumps_out(each, True) for each in node.body) or any(_jumps_out(x, in_loop) for x in node.orelse)
    return isinstance(node, ast.If) and any(_jumps_out(each, in_loop) for each in (*node.body, *node.orelse))


@dataclass(eq=False)
class _Block:
    statements: list[ast.stmt] = field(default_factory=list)
    following: tuple["_Block", ...] = ()  # two if `test` chooses, and none if the function returns
    test: ast.expr | None = None
    arguments: dict[str, ast.expr] | None = None  # of the call that ends it
    line: Any = None


class _Cutter:
    def __init__(self, definition: ast.FunctionDef, own_name: str) -> None:
        self._signature, self._own_name, self._line = definition.args, own_name, definition.body[0]
        self.parameters = [each.arg for each in (*definition.args.posonlyargs, *definition.args.args)]
        self.blocks = [_Block()]
        self._loops: list[tuple[_Block, _Block]] = []  # for `break` and for `continue`
        self._numbers = count()
        self._run([*definition.body, ast.copy_location(ast.Return(None), definition.body[-1])])

    def _is_own_call(self, node: ast.AST | None) -> bool:
        return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == self._own_name

    def _recurs(self, node: ast.AST) -> bool:
        return any(map(self._is_own_call, ast.walk(node)))

    def _add(self, statement: ast.stmt) -> None:
        self.blocks[-1].statements.append(ast.copy_location(statement, self._line))

    def _end(self, *following: _Block, then: _Block | None = None, test: ast.expr | None = None) -> None:
        """End the present block, and begin another."""
        block = self.blocks[-1]
        block.following, block.test, block.line = following, test, self._line
        self.blocks.append(then or _Block())

    def _saved(self, node: ast.expr, changing: Names = frozenset()) -> ast.expr:
        """What has this value later on."""
        is_constant = all(isinstance(each, ast.Constant | ast.UnaryOp | ast.unaryop) for each in ast.walk(node))
        if is_constant or (isinstance(node, ast.Name) and node.id not in changing):
            return node
        self._add(_assign(name := f"value {next(self._numbers)}", node))
        return _load(name)

    def _in_order(self, nodes: list[ast.expr]) -> list[ast.expr]:
        found = []
        for position, node in enumerate(nodes):
            value = self._value(node)
            found.append(self._saved(value) if any(map(self._recurs, nodes[position + 1 :])) else value)
        return found

    def _value(self, node: ast.expr) -> ast.expr:
        """Write the calls in it as blocks, and give what is left. A call that stays is refused when it is compiled."""
        if not self._recurs(node):
            return node
        new: Any = copy.copy(node)
        match node:
            case ast.Call() if self._is_own_call(node) and self._enter(node, _Block()):
                return self._saved(_load(RESULT), frozenset([RESULT]))
            case ast.Call(_, args, keywords):
                given = self._in_order([*args, *(each.value for each in keywords)])
                named = zip(keywords, given[len(args) :], strict=True)
                new.args, new.keywords = given[: len(args)], [ast.keyword(each.arg, value) for each, value in named]
            case ast.BinOp(left, _, right):
                new.left, new.right = self._in_order([left, right])
            case ast.Compare(left, _, [right]):
                new.left, *new.comparators = self._in_order([left, right])
            case ast.Subscript(owner, key):
                new.value, new.slice = self._in_order([owner, key])
            case ast.UnaryOp(_, operand):
                new.operand = self._value(operand)
            case ast.Tuple(items):
                new.elts = self._in_order(items)
            case ast.IfExp(test, then, otherwise):
                name = f"value {next(self._numbers)}"
                self._branch(test, [_assign(name, then)], [_assign(name, otherwise)])
                return _load(name)
            case ast.BoolOp(op, [first, *rest]):
                head, tail = self._saved(self._value(first)), ast.BoolOp(op, rest) if rest[1:] else rest[0]
                return self._value(ast.IfExp(head, *((tail, head) if isinstance(op, ast.And) else (head, tail))))
        return new  # type: ignore[no-any-return]

    def _enter(self, call: Any, *after: _Block) -> bool:
        """End the block with this call, if each parameter gets one value. With no block after it, it is a tail call."""
        names = [*self.parameters[: len(call.args)], *(each.arg for each in call.keywords)]
        given = [*call.args, *(each.value for each in call.keywords)]
        defaults = dict(zip(self.parameters[::-1], self._signature.defaults[::-1], strict=False))
        left_out = {name: defaults.get(name) for name in self.parameters if name not in names}
        is_plain = len({*names} & {*self.parameters}) == len(given) and ast.Starred not in map(type, given)
        if not is_plain or not all(isinstance(each, ast.Constant) for each in left_out.values()):
            return False
        arguments: Any = dict(zip(names, self._in_order(given), strict=True)) | left_out
        self.blocks[-1].arguments = arguments
        self._end(*after, then=after[0] if after else None)
        return True

    def _branch(self, test: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        first, second, after = _Block(), _Block(), _Block()
        self._end(first, second, then=first, test=self._value(test))
        self._run(then)
        self._end(after, then=second)
        self._run(otherwise)
        self._end(after, then=after)

    def _repeat(self, test: ast.expr, start: list[ast.stmt], node: ast.For | ast.While) -> None:
        head, body, otherwise, after = _Block(), _Block(), _Block(), _Block()
        self._end(head, then=head)
        self._end(body, otherwise, then=body, test=self._value(test))
        self._loops.append((after, head))
        self._run([*start, *node.body])
        self._loops.pop()
        self._end(head, then=otherwise)
        self._run(node.orelse)
        self._end(after, then=after)

    def _repeatable(self, node: ast.expr, changing: Names) -> ast.expr:
        """What a loop goes over, in a form that each turn can compute again from numbers, which the stack can hold."""
        match node:
            case ast.Call(ast.Name("range" | "prange") as function, args, []):
                return ast.Call(function, [self._saved(each, changing) for each in args], [])
            case ast.Call(ast.Name(name) as function, args, []) if name in _ITERATORS:
                parts = [self._repeatable(each, changing) for each in args]
                return _call("stack.reversed", *parts) if name == "reversed" else ast.Call(function, parts, [])
            case ast.Subscript(owner, key):
                return _call("stack.part", self._repeatable(owner, changing), self._fixed(key, changing))
        return self._fixed(node, changing)

    def _fixed(self, node: ast.expr, changing: Names) -> ast.expr:
        match node:
            case ast.Slice(start, stop, step):
                return ast.Slice(*(each and self._saved(each, changing) for each in (start, stop, step)))
            case ast.Tuple(items) | ast.List(items):
                return ast.Tuple([self._fixed(each, changing) for each in items], ast.Load())
        return self._saved(node, changing)

    def _run(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            self._line = node if hasattr(node, "lineno") else self._line
            if self._recurs(node) or _jumps_out(node):
                self._statement(node)
            else:
                self._add(node)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.If(test, then, otherwise):
                self._branch(test, then, otherwise)
            case ast.While(test):
                self._repeat(test, [], node)
            case ast.For(target, items):
                items, turn = self._repeatable(self._value(items), assigned_by(node)), f"turn {next(self._numbers)}"
                self._add(_assign(turn, ast.Constant(0)))
                start = [
                    ast.Assign([target], _call("stack.nth", items, _load(turn))),
                    _assign(turn, ast.BinOp(_load(turn), ast.Add(), ast.Constant(1))),
                ]
                self._repeat(ast.Compare(_load(turn), [ast.Lt()], [_call("builtins.len", items)]), start, node)
            case ast.Break() | ast.Continue():
                self._end(self._loops[-1][isinstance(node, ast.Continue)])
            case ast.Return(value):
                if not (self._is_own_call(value) and self._enter(value)):
                    self._add(_assign(RESULT, self._value(value or ast.Constant(None))))
                    self._end()
            case ast.AugAssign(ast.Subscript(owner, key), op, value):  # the element is read before the call
                owner, key = self._saved(owner), self._fixed(key, frozenset())
                new = self._value(ast.BinOp(ast.Subscript(owner, key, ast.Load()), op, value))
                self._add(ast.Assign([ast.Subscript(owner, key, ast.Store())], new))
            case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.Expr(value):
                changed = copy.copy(node)
                changed.value = self._value(value)
                self._add(changed)
            case _:
                self._add(node)


def _past_empty(block: _Block) -> _Block:
    is_empty = not block.statements and len(block.following) == 1 and block.arguments is None
    return _past_empty(block.following[0]) if is_empty else block


def _reachable(blocks: list[_Block]) -> list[_Block]:
    found, pending = set(), blocks[:1]
    while pending:
        if (block := pending.pop()) not in found:
            found.add(block)
            block.following = tuple(map(_past_empty, block.following))
            pending += block.following
    return [block for block in blocks if block in found]


def _live_at_starts(blocks: list[_Block]) -> dict[_Block, Names]:
    live: dict[_Block, Names] = dict.fromkeys(blocks, frozenset())
    while True:
        before = dict(live)
        for block in reversed(blocks):
            last = [ast.Expr(each) for each in (block.test, *(block.arguments or {}).values()) if each]
            at_end = frozenset().union(*(live[each] for each in block.following)) - {RESULT}
            live[block] = Liveness([*block.statements, *last], at_end).at_start
        if live == before:
            return live


def _compared(name: str, op: ast.cmpop, value: ast.expr) -> ast.expr:
    return ast.Compare(_load(name), [op], [value])


def _deeper(change: int) -> ast.stmt:
    return _assign(_DEPTH, ast.BinOp(_load(_DEPTH), ast.Add(), ast.Constant(change)))


def _located(statements: list[ast.stmt], line: ast.AST) -> list[ast.stmt]:
    return [each if hasattr(each, "lineno") else ast.copy_location(each, line) for each in statements]


class _Joiner:
    """A block to which only one other leads is written inside that. The rest, the *entries*, have numbers."""

    def __init__(self, blocks: list[_Block]) -> None:
        ways = Counter(each for block in blocks for each in block.following)
        resumed = {each for block in blocks if block.arguments is not None for each in block.following}
        entries = [each for each in blocks if ways[each] != 1 or each in resumed]
        self._numbers = {block: ast.Constant(k) for k, block in enumerate(entries)}
        self._live, self._returning, self._stacks = _live_at_starts(blocks), ast.Constant(len(entries)), [_CALLERS]
        passed = {name for each in blocks for name, x in (each.arguments or {}).items() if getattr(x, "id", "") != name}
        self._changing = assigned_by(*(statement for block in blocks for statement in block.statements)) | passed

    def _call(self, arguments: dict[str, ast.expr], following: tuple[_Block, ...]) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for after in following:
            statements.append(ast.Expr(_call("stack.put", _load(_CALLERS), _load(_DEPTH), self._numbers[after])))
            if names := sorted(self._live[after] & self._changing - {RESULT}):
                self._stacks.append(stack := f"stack {len(self._stacks)}")
                statements.append(ast.Expr(_call("stack.put", *map(_load, [stack, _DEPTH, *names]))))
                after.statements.insert(0, _assign(names, _call("stack.get", _load(stack), _load(_DEPTH))))
            statements.append(_deeper(1))
        names = [name for name in arguments if name in self._changing]
        values = ast.Tuple([arguments[name] for name in names], ast.Load())
        return [*statements, _assign(names, values), _assign(_NEXT, ast.Constant(0))]

    def _going_to(self, block: _Block) -> list[ast.stmt]:
        return [_assign(_NEXT, self._numbers[block])] if block in self._numbers else self._code(block)

    def _code(self, block: _Block) -> list[ast.stmt]:
        if block.arguments is not None:
            ending = self._call(block.arguments, block.following)
        elif block.test:
            ending = [ast.If(block.test, *map(self._going_to, block.following))]
        else:
            ending = self._going_to(block.following[0]) if block.following else [_assign(_NEXT, self._returning)]
        return _located([*block.statements, *ending], block.line)

    def _leads_to(self, block: _Block, entry: _Block) -> bool:
        """Without a call, and past no other entry."""
        following = block.following if block.arguments is None else ()
        return any(each is entry or (each not in self._numbers and self._leads_to(each, entry)) for each in following)

    def body(self) -> list[ast.stmt]:
        """A turn makes at most one call, since the first block comes first."""
        turn: list[ast.stmt] = []
        for block, number in self._numbers.items():
            is_next, code = _compared(_NEXT, ast.Eq(), number), self._code(block)
            code = [Dispatch(is_next, code, [])] if self._leads_to(block, block) else code
            turn += _located([ast.If(is_next, code, [])], block.line)
        resume = _assign([_NEXT], _call("stack.get", _load(_CALLERS), _load(_DEPTH)))
        back = ast.If(_load(_DEPTH), [_deeper(-1), resume], [ast.Return(_load(RESULT))])
        turn.append(ast.If(_compared(_NEXT, ast.Eq(), self._returning), [back], []))
        grow = _assign(_ROOM, _call("stack.grow", *map(_load, [_DEPTH, *self._stacks])))
        return [
            *(_assign(name, ast.Constant(0)) for name in (_NEXT, _DEPTH)),
            *(_assign(stack, ast.List([], ast.Load())) for stack in self._stacks),
            ast.While(ast.Constant(True), [grow, Dispatch(_compared(_DEPTH, ast.Lt(), _load(_ROOM)), turn, [])], []),
        ]


@lru_cache(maxsize=256)
def _as_loop(definition: ast.FunctionDef, own_name: str) -> ast.FunctionDef:
    blocks = _reachable(_Cutter(definition, own_name).blocks)
    if all(block.following or block.arguments is not None for block in blocks):
        return definition  # it never returns, and is refused as it stands
    result = copy.copy(definition)
    result.body = _Joiner(blocks).body()
    return ast.fix_missing_locations(result)


def _own_name(function: FunctionType, environment: Environment) -> str | None:
    """The name under which it calls itself."""
    code = function.__code__
    if code.co_name in code.co_freevars:
        found = (function.__closure__ or ())[code.co_freevars.index(code.co_name)].cell_contents
    else:
        found = function.__globals__.get(code.co_name) if code.co_name in code.co_names else None
    callee = None if found is None else environment.callee_of(found)
    return code.co_name if callee and callee.function is function else None


def to_inline(
    function: FunctionType, options: Options, environment: Environment
) -> tuple[ast.FunctionDef | ast.Lambda, Options]:
    """Its definition, without recursion if that can be. A signature then fixes the types of parameters and result."""
    definition, name = environment.definition_of(function), _own_name(function, environment)
    is_exact = environment.rules.has_weak_numbers  # a stack does not tell Python's numbers from NumPy's
    if name is None or is_exact or len(options.signatures) > 1 or not isinstance(definition, ast.FunctionDef):
        return definition, options
    (signature,) = options.signatures or [Signature((), None)]
    declared = {RESULT: signature.result, **dict(zip(function.__code__.co_varnames, signature.arguments, strict=False))}
    fixed = {each: kind.dtype for each, kind in declared.items() if kind and kind.ndim is None}
    return _as_loop(definition, name), replace(options, locals=fixed | dict(options.locals))
