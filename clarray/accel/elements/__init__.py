"""Python loops over single elements, which a region hands to the loop compiler. A rehearsal only counts their work."""

import ast
import builtins
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._strides import may_repeat_elements
from clarray.accel.elements.syntax import ARRAY, FUNCTION, NUMBER, ElementLoop, Use, element_loop
from clarray.accel.regions.arrays import Arrays
from clarray.accel.regions.journal import MISSING
from clarray.accel.regions.values import DEVICE_TYPES, NUMBERS, Deferred, Unsuitable

# Gives an expression's value, where these variables hide the region's own.
Evaluate = Callable[[ast.expr, dict[str, Any]], Any]

# Each of these ufuncs warns only along with a result that is not finite or does not fit.
_UFUNCS = (
    "absolute arccos arcsin arctan arctan2 ceil conjugate cos cosh exp expm1 fabs floor hypot isfinite isinf isnan log "
    "log10 log1p log2 maximum minimum power sign sin sinh sqrt square tan tanh"
)
_PYTHONS = (abs, bool, complex, float, int, max, min, *vars(math).values())
_FUNCTIONS = frozenset(map(id, (*_PYTHONS, *map(vars(np).get, _UFUNCS.split()))))
_ERRORS = (Unsuitable, ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError, Warning)


def run(arrays: Arrays, node: ast.For | ast.While, evaluate: Evaluate) -> dict[str, Any] | str:
    """Gives the variables that the loop has assigned. Or it changes nothing, and says why it is not compiled."""
    if isinstance(loop := element_loop(node), str):
        return loop
    try:
        inputs = _inputs(loop, evaluate)
    except _ERRORS as error:
        return str(error) if isinstance(error, Unsuitable) else "it reads something that has no value"
    operands = {key: each for key, each in inputs.items() if type(each) is np.ndarray}
    if not any(arrays.is_large(each.size) for each in operands.values()):
        return "its arrays are small"
    for key in loop.written:
        others = (each for other, each in operands.items() if other != key)
        target = operands.get(key)
        if target is None or may_repeat_elements(target) or any(np.may_share_memory(target, each) for each in others):
            return f"it writes to {key}, which is no array with memory of its own"
    nodes = _nodes_run([node], evaluate, dict.fromkeys(loop.assigned, MISSING))
    if not arrays.is_large(nodes):
        return "it is short, or may end early"
    memory = arrays.memory
    copied = sum(each.nbytes for each in operands.values())
    memory.count_all({"interpreted": nodes, "copied": copied, "waits": 4 + len(loop.assigned)})
    arrays.operations += 1
    given = {key: arrays.number(each) if type(each) is Deferred else each for key, each in inputs.items()}
    given |= {key: memory.read(each) for key, each in operands.items()}
    variables: dict[str, Any]
    if memory.device:
        variables, written = memory.device.run_loop(loop, given)
    else:
        arrays.guesses += 1
        variables, written = dict.fromkeys(loop.assigned, 1), dict.fromkeys(loop.written)
    for key, values in written.items():
        target = memory.target(operands[key], is_overwritten=True)
        if memory.device:
            target[...] = values
    return variables


def _inputs(loop: ElementLoop, evaluate: Evaluate) -> dict[str, Any]:
    inputs = {}
    for key, node in loop.inputs.items():
        try:
            inputs[key] = value = _steady_value(node, evaluate)
        except NameError:
            if key in loop.assigned:  # the compiler checks that it is assigned in time
                continue
            raise
        if not all(_serves(value, use) for use in loop.uses[key]):
            if FUNCTION in loop.uses[key]:
                raise Unsuitable(f"it calls {key}")
            raise Unsuitable(f"its use of {key} is no number or element of a plain array")
    return inputs


def _steady_value(node: ast.expr, evaluate: Evaluate) -> Any:
    if isinstance(node, ast.Attribute):
        owner = _steady_value(node.value, evaluate)
        if type(inspect.getattr_static(type(owner), node.attr, None)) is property:
            raise Unsuitable(f"it reads the property {node.attr}")
    return evaluate(node, {})


def _serves(value: Any, use: Use) -> bool:
    kind = type(value)
    if kind is np.ndarray:
        # The compiler would give an `int64` for an element of a `longlong` array.
        is_plain = value.dtype in DEVICE_TYPES and value.dtype.type is np.dtype(value.dtype.str).type
        return is_plain and use in (ARRAY, value.ndim) and value.ndim > 0
    if kind is tuple:  # such as a shape
        return use in (ARRAY, 1) and NUMBERS.issuperset(map(type, value))
    if kind in NUMBERS or kind is Deferred:
        return use == NUMBER
    if use == FUNCTION:
        return callable(value) and id(value) in _FUNCTIONS
    return value is getattr(builtins, str(use), MISSING)


def _nodes_run(body: list[ast.stmt], evaluate: Evaluate, variables: dict[str, Any]) -> int:
    """About the fewest syntax nodes that Python would run, so that a loop which ends early never starts the device."""
    total = 0
    for node in body:
        if isinstance(node, ast.For):
            turns = _turns(node, evaluate, variables)
            total += turns and turns * (1 + _nodes_run(node.body, evaluate, variables))
        elif isinstance(node, ast.While):
            total += _size(node.test) + _nodes_run(node.body, evaluate, variables)
        elif isinstance(node, ast.If):
            total += _size(node.test) + min(_nodes_run(each, evaluate, variables) for each in (node.body, node.orelse))
        else:
            total += _size(node)
        if may_jump([node], ast.Break, ast.Continue):
            break
    return total


def _turns(node: ast.For, evaluate: Evaluate, variables: dict[str, Any]) -> int:
    """The middle of a range stands for its variable in the inner loops' bounds."""
    try:
        items = evaluate(node.iter, variables)
        turns: int = items.length if hasattr(items, "length") else len(items)
    except _ERRORS:
        return 1
    may_break = may_jump(node.body, ast.Break)
    if type(items) is range and turns and isinstance(node.target, ast.Name):
        variables[node.target.id] = items[0 if may_break else turns // 2]
    return min(turns, 1) if may_break else turns


def _size(node: ast.AST) -> int:
    return sum(isinstance(each, ast.expr) for each in ast.walk(node))


def may_jump(body: list[ast.stmt], *kinds: type) -> bool:
    return any(
        may_jump(node.body + node.orelse, *kinds) if isinstance(node, ast.If) else isinstance(node, kinds)
        for node in body
    )
