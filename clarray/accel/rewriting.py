"""Putting sites into the user's code. The user's own statements stay as they are, and keep their lines.

    y = f(x)    becomes    if SITE.offloaded():
                               for y in SITE.take("y"): pass
                           else:
                               y = f(x)
                               SITE.finished()

The body of a function or a loop is there twice, with sites and without, and a gate chooses. Sites and gates are
constants of the code, so that no namespace gets a new name.
"""

import ast
import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CodeType
from typing import Any

from clarray.accel import definitions, quiet, sites
from clarray.accel.definitions import Definition, FunctionNode

_REGIONS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.If, ast.For, ast.While, ast.Return, ast.Assert)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody")
_READERS_OF_LOCALS = frozenset(("dir", "eval", "exec", "locals", "vars"))
# Calls that can pay alone, as in `inv(load(path))`, where an operand comes from a call that no region can make.
_HEAVY = frozenset((
    "cholesky", "cond", "corrcoef", "cov", "det", "dot", "eigvalsh", "einsum", "fft", "fft2", "fftn", "ifft", "ifft2",
    "ifftn", "inv", "irfft", "irfft2", "irfftn", "lstsq", "matmul", "matrix_power", "matrix_rank", "pinv", "qr", "rfft",
    "rfft2", "rfftn", "slogdet", "solve", "svd", "svdvals", "tensordot",
))  # fmt: skip
_PLACEHOLDER = "\0clarray.accel "


def compile_source(source: bytes, filename: str) -> CodeType:
    compile_plain: Any = partial(compile, filename=filename, mode="exec", dont_inherit=True)
    return compile_tree(compile_plain(source, flags=ast.PyCF_ONLY_AST), filename, compile_plain)


def compile_tree(tree: Any, filename: str, compile_plain: Callable[[Any], CodeType]) -> CodeType:
    """The code of a module or a cell, with sites. Errors and warnings are those of compiling it plainly."""
    plain = compile_plain(tree)
    try:
        rewriter = _Rewriter(filename, tree, plain)
        with quiet.warnings_as("ignore"):
            code = rewriter.linked(compile_plain(rewriter.module(tree)))
    except (RecursionError, SyntaxError):  # it was close to a limit of Python's on nesting
        return plain
    for each in (*definitions.codes_in(plain), *definitions.codes_in(code)):
        definitions.register(each, rewriter.functions.get((each.co_name, each.co_firstlineno)))
    if definitions.may_be_read(plain):
        definitions.show_plain_code_to_readers()
    return code


def can_be_region(node: ast.stmt) -> bool:
    if not isinstance(node, ast.Expr):
        return isinstance(node, _REGIONS)
    # A debugger would stop inside the call that follows the statement.
    starts_debugger = isinstance(node.value, ast.Call) and _called_name(node.value) in ("breakpoint", "set_trace")
    return not starts_debugger and not isinstance(node.value, ast.Constant)


def _called_name(node: ast.Call) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", ""))


def _blocks(node: Any) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly in a statement."""
    yield from (block for name in _BLOCKS if (block := getattr(node, name, None)))
    yield from (each.body for each in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())))


def _take_declarations(block: list[ast.stmt]) -> list[ast.Global | ast.Nonlocal]:
    """Remove a scope's `global` and `nonlocal` statements, which may not follow a first copy of its body."""
    found = []
    for index, node in enumerate(block):
        if isinstance(node, ast.Global | ast.Nonlocal):
            found.append(node)
            block[index] = ast.copy_location(ast.Pass(), node)
        elif not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            found += [each for inner in _blocks(node) for each in _take_declarations(inner)]
    return found


def _in_scope(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and their parts, but not those that belong to an inner scope."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, (ast.Name, ast.Constant, ast.Lambda, ast.ClassDef, *_FUNCTIONS)):
            pending += ast.iter_child_nodes(node)


def _has(nodes: Sequence[ast.AST], *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in _in_scope(nodes))


def _replaced(node: Any, **fields: Any) -> Any:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _make(kind: type, at: Any, *fields: Any) -> Any:
    line, column = at.lineno, at.col_offset
    return kind(*fields, lineno=line, col_offset=column, end_lineno=line, end_col_offset=column)


class _Rewriter:
    """Makes new nodes, which share the unchanged ones with the plain tree."""

    def __init__(self, filename: str, tree: ast.AST, plain: CodeType) -> None:
        self._filename = filename
        self._constants: dict[str, object] = {}
        self._gate: sites.Gate = sites.TopLevel()
        self._function: Definition | None = None
        self._is_protected = False  # by a `try` or a `with`, whose last part may read variables after a `return`
        self.functions: dict[tuple[str, int], Definition] = {}
        codes = {(each.co_name, each.co_firstlineno): each for each in definitions.codes_in(plain)}
        nodes = [each for each in ast.walk(tree) if isinstance(each, FunctionNode)] if len(codes) > 1 else []
        keys = [self._key(each) for each in nodes]
        counts = Counter(keys)
        for node, key in zip(nodes, keys, strict=True):
            if counts[key] == 1 and key in codes:  # two lambdas on a line cannot be told apart
                self.functions[key] = definitions.by_node[node] = self._define(node, codes[key])

    @staticmethod
    def _key(node: FunctionNode) -> tuple[str, int]:
        first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        return getattr(node, "name", "<lambda>"), first_line

    @staticmethod
    def _define(node: FunctionNode, code: CodeType) -> Definition:
        if isinstance(node, ast.Lambda):
            return Definition(node, code, set())
        declarations = _take_declarations(node.body)
        start = int(ast.get_docstring(node, clean=False) is not None)
        node.body[start:start] = declarations
        return Definition(node, code, {name for each in declarations for name in each.names})

    def linked(self, code: CodeType) -> CodeType:
        """The code with sites and gates in the place of their placeholders."""

        def link(value: object) -> object:
            if isinstance(value, CodeType):
                return self.linked(value)
            return self._constants.get(value, value) if type(value) is str else value

        return code.replace(co_consts=tuple(map(link, code.co_consts)))

    def _attribute(self, owner: object, name: str, at: ast.AST) -> ast.expr:
        self._constants[placeholder := f"{_PLACEHOLDER}{id(owner)}"] = owner
        return _make(ast.Attribute, at, _make(ast.Constant, at, placeholder), name, ast.Load())  # type: ignore[no-any-return]

    def _call(self, site: sites.Site, method: str, *arguments: ast.expr | str | int) -> Any:
        at = site.node
        given = [each if isinstance(each, ast.expr) else _make(ast.Constant, at, each) for each in arguments]
        return _make(ast.Call, at, self._attribute(site, method, at), given, [])

    def _site(self, kind: type[sites.AnySite], node: Any) -> sites.AnySite:
        return kind(node, self._filename, self._gate, self._function, self._is_protected)

    def module(self, tree: ast.Module | ast.Interactive | ast.Expression) -> Any:
        if isinstance(tree, ast.Expression):
            return _replaced(tree, body=self._expression(tree.body, True))
        if isinstance(tree, ast.Interactive):  # each expression statement shows its value, so none may be added
            body = [
                _replaced(each, value=self._expression(each.value, True)) if isinstance(each, ast.Expr) else each
                for each in tree.body
            ]
            return _replaced(tree, body=body)
        _take_declarations(tree.body)
        return _replaced(tree, body=self._block(tree.body))

    def _block(self, block: list[ast.stmt], ends_function: bool = False) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        previous = None
        for node in block:
            # At the top level an annotation is a side effect.
            if not can_be_region(node) or (isinstance(node, ast.AnnAssign) and not self._function):
                result.append(self._inside(node))
                previous = None
                continue
            site = self._site(sites.Statement, node)
            site.ends_function = ends_function and node is block[-1]
            if previous:
                previous.following = site
            previous = site
            inner = self._inside(node)
            if isinstance(node, ast.Return) and node.value:
                in_numpy = [_replaced(inner, value=self._call(site, "finished", inner.value))]
            else:
                in_numpy = [inner, _make(ast.Expr, node, self._call(site, "finished"))]
            write_back = self._write_back(site, [node]) or [_make(ast.Pass, node)]
            result.append(_make(ast.If, node, self._call(site, "offloaded"), write_back, in_numpy))
        return result

    def _write_back(self, site: sites.Site, nodes: Sequence[ast.AST]) -> list[ast.stmt]:
        """Only a function's own code can set its variables."""
        if not self._function:
            return []
        at, parts = site.node, list(_in_scope(nodes))
        names = {each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        result = []
        for name in sorted(names):
            target, values = _make(ast.Name, at, name, ast.Store()), self._call(site, "take", name)
            result.append(_make(ast.For, at, target, values, [_make(ast.Pass, at)], []))
        if any(isinstance(each, ast.Return) and each.value for each in parts):
            leave = _make(ast.Return, at, self._call(site, "result"))
            result.append(_make(ast.If, at, self._call(site, "has_result"), [leave], []))
        # An async generator may return, but with no value.
        if any(isinstance(each, ast.Return) and not each.value for each in parts):
            result.append(_make(ast.If, at, self._call(site, "ended_by", "return"), [_make(ast.Return, at)], []))
        return result

    def _inside(self, node: Any) -> Any:
        """The statement with sites in its parts."""
        if isinstance(node, _FUNCTIONS):
            return self._definition(node)
        if isinstance(node, ast.ClassDef):
            methods = (ast.ClassDef, *_FUNCTIONS)
            return _replaced(
                node, body=[self._inside(each) if isinstance(each, methods) else each for each in node.body]
            )
        if isinstance(node, ast.For | ast.While | ast.AsyncFor):
            return self._loop(node)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Return) and node.value:
            # A write to part of an array moves all of that array, so the value alone may pay where the write does not.
            is_write = any(isinstance(each, ast.Subscript) for each in getattr(node, "targets", ()))
            return _replaced(node, value=self._expression(node.value, is_write))
        was_protected = self._is_protected
        self._is_protected |= not isinstance(node, ast.If)
        fields: dict[str, Any] = {name: self._block(getattr(node, name)) for name in _BLOCKS if hasattr(node, name)}
        for name in ("handlers", "cases"):
            if hasattr(node, name):
                fields[name] = [_replaced(each, body=self._block(each.body)) for each in getattr(node, name)]
        self._is_protected = was_protected
        if isinstance(node, ast.If | ast.Assert):
            fields["test"] = self._expression(node.test, True)
        return _replaced(node, **fields) if fields else node

    def _definition(self, node: Any) -> Any:
        definition = definitions.by_node.get(node)
        if definition is None or not _READERS_OF_LOCALS.isdisjoint(definition.plain.co_names):
            return node
        outer = self._gate, self._function, self._is_protected
        self._gate, self._function, self._is_protected = sites.Gate(), definition, False
        is_open = self._attribute(self._gate, "is_open", node)
        if isinstance(node, ast.Lambda):
            body = _make(ast.IfExp, node, is_open, self._expression(node.body, True), node.body)
        else:
            start = int(ast.get_docstring(node, clean=False) is not None)
            start += sum(isinstance(each, ast.Global | ast.Nonlocal) for each in node.body)
            body, rest = node.body[:start], node.body[start:]
            body += [_make(ast.If, rest[0], is_open, self._block(rest, ends_function=True), rest)] if rest else []
        self._gate, self._function, self._is_protected = outer
        return _replaced(node, body=body)

    def _loop(self, node: ast.For | ast.While | ast.AsyncFor) -> Any:
        """A site at the top of the body may run many iterations, and the loop then goes on after them."""
        fields: dict[str, Any] = {"orelse": self._block(node.orelse)}
        outer, self._gate = self._gate, sites.Gate()
        body = self._block(node.body)
        if not node.orelse and not isinstance(node, ast.AsyncFor):
            site = self._site(sites.Loop, node)
            leave = _make(ast.If, node, self._call(site, "ended_by", "break"), [_make(ast.Break, node)], [])
            in_numpy = [*body, _make(ast.Expr, node, self._call(site, "finished"))]
            body = [
                _make(ast.If, node, self._call(site, "offloaded"), [*self._write_back(site, [node]), leave], in_numpy)
            ]
            if isinstance(node, ast.For):
                fields["iter"] = self._call(site, "over", node.iter)
        gated = _make(ast.If, node, self._attribute(self._gate, "is_open", node), body, node.body)
        self._gate = outer
        return _replaced(node, body=[gated], **fields)

    def _expression(self, node: Any, is_worth_a_site: bool = False) -> Any:
        """The expression with a site round each argument that computes, since the call itself may be foreign."""
        if isinstance(node, ast.Lambda):
            return self._definition(node)
        if isinstance(node, ast.Call):
            keywords = [_replaced(each, value=self._expression(each.value, True)) for each in node.keywords]
            args = [self._expression(each, True) for each in node.args]
            inner = _replaced(node, func=self._expression(node.func), args=args, keywords=keywords)
        elif isinstance(node, ast.BinOp):
            is_format = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
            inner = _replaced(node, left=self._expression(node.left), right=self._expression(node.right, is_format))
        elif isinstance(node, ast.Attribute | ast.FormattedValue | ast.Subscript):
            return _replaced(node, value=self._expression(node.value, True))
        elif isinstance(node, ast.JoinedStr):
            return _replaced(node, values=[self._expression(each) for each in node.values])
        elif isinstance(node, ast.Tuple | ast.List):
            return _replaced(node, elts=[self._expression(each, True) for each in node.elts])
        elif isinstance(node, (ast.Compare, ast.UnaryOp, ast.ListComp)):
            inner = node
        else:
            return node
        inner = self._with_given_operands(node, inner)
        if not is_worth_a_site or not _has([node], ast.Name) or _has([node], ast.NamedExpr, ast.Yield, ast.Await):
            return inner
        site = self._site(sites.Expression, node)
        return self._choice(site, self._call(site, "offloaded"), inner)

    def _choice(self, site: sites.Site, test: ast.expr, in_numpy: ast.expr) -> Any:
        return _make(ast.IfExp, site.node, test, self._call(site, "result"), self._call(site, "finished", in_numpy))

    def _with_given_operands(self, node: ast.expr, inner: Any) -> Any:
        """For a heavy operation, a site that gets the operands after Python has computed them."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            operands = [inner.left, inner.right]

            def rebuilt(parts: list[ast.expr]) -> Any:
                return _replaced(node, left=parts[0], right=parts[1])

        elif isinstance(node, ast.Call) and _called_name(node) in _HEAVY:
            operands = [inner.func, *inner.args, *(each.value for each in inner.keywords)]
            if _has(node.args, ast.Starred) or not all(each.arg for each in node.keywords):
                return inner

            def rebuilt(parts: list[ast.expr]) -> Any:
                count = 1 + len(node.args)
                named = [_replaced(each, value=part) for each, part in zip(node.keywords, parts[count:], strict=True)]
                return _replaced(node, func=parts[0], args=parts[1:count], keywords=named)

        else:
            return inner
        if not _has(operands, ast.Call):
            return inner
        indices = range(len(operands))
        site = self._site(sites.Expression, rebuilt([_make(ast.Name, node, str(k), ast.Load()) for k in indices]))
        in_numpy = rebuilt([self._call(site, "operand", k) for k in indices])
        return self._choice(site, self._call(site, "offloaded", *operands), in_numpy)
