"""Tracing one call, and replaying it for later ones."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.handle import Component, Handle
from clarray._jit import trees
from clarray._jit.arguments import Arguments
from clarray._jit.surroundings import Surroundings
from clarray.backends import homes, runtime, tape
from clarray.backends.tape import Tape
from clarray.ops.home import Home
from clarray.ops.layout import Layout
from clarray.ops.live import LiveNumber
from clarray.ops.node import Node

_CONSTANTS = (type(None), int, float, complex, str, bytes, np.generic, np.dtype, type)


@dataclass(frozen=True)
class _ArrayResult:
    owner: int  # among the arguments' owners, then the new ones
    layout: Layout | None  # None for the owner itself
    writeable: bool


@dataclass(frozen=True)
class _Argument:
    leaf: int


@dataclass
class Trace:
    tape: Tape
    surroundings: Surroundings
    changed: list[tuple[int, int]]  # arguments' owners, each with its new value
    new_owners: list[tuple[int, Layout | None, bool]]  # the value, layout and writeability of each
    form: Hashable
    results: list[Any]
    shared: set[int]  # values that are also an argument or another result
    homes: dict[int, Home | None]  # by value

    def replay(self, arguments: Arguments) -> Any:
        values = runtime.replay(self.tape, [owner._value for owner in arguments.owners], arguments.numbers)
        owners: list[Any] = list(arguments.owners)
        for index, value in self.changed:
            owners[index]._value = _node(values[value], self.homes[value], value in self.shared)
        for value, layout, writeable in self.new_owners:
            owners.append(owner := Array(_node(values[value], self.homes[value], value in self.shared)))
            owner._layout, owner._writeable = layout, writeable
        if self.changed:
            arguments.write_back([owners[index] for index, _ in self.changed])
        leaves = []
        for result in self.results:
            if type(result) is _ArrayResult:
                result = arguments.shown(owners[result.owner], result.layout, result.writeable)
            elif type(result) is _Argument:
                result = arguments.leaves[result.leaf]
            elif type(result) is LiveNumber:
                result = result.recipe(arguments.numbers)
            leaves.append(result)
        return trees.rebuild(self.form, iter(leaves))


def _node(storage: Any, home: Home | None, is_shared: bool = True) -> Node:
    """No two nodes may have one storage object."""
    return runtime.leaf(storage.alias() if is_shared else storage, home)


class Untraceable(Exception):
    """With a reason, and perhaps the file and line to blame."""


def record(call: Callable[[Any], Any], roots: tuple[Any, ...], arguments: Arguments) -> tuple[Trace | Untraceable, Any]:
    """Run `call(values)` on the arguments for real. Returns the trace or why there is none, and the result.

    If this raises `Untraceable`, no array has changed, and the plain call is still to be made.
    """
    owners = list(arguments.owners)
    if any(isinstance(owner, Component) for owner in owners):
        raise Untraceable("an argument is the real or imaginary part of another array")
    touchable = [*owners, *Surroundings(*roots).arrays.values()]
    try:
        backend = homes.backend_of(*(owner._value for owner in touchable))
    except ValueError:
        raise Untraceable("its arrays are on several devices") from None
    runtime.evaluate([owner._value for owner in touchable])
    before, saved = Surroundings(*roots), [owner._value for owner in touchable]
    # Fresh nodes know nothing of the values, and holding them keeps plans from overwriting arguments.
    inputs = [_node(owner._value.value, owner._value.home) for owner in owners]
    for owner, node in zip(owners, inputs, strict=True):
        owner._value = node
    recorder = Tape(backend, inputs)
    given = arguments.for_tracing(recorder.conditions, fix_numbers=before.asks_for_types)
    values = trees.rebuild(arguments.form, iter(given))
    originals = arguments.originals(values, given)
    token = tape.recording.set(recorder)
    outcome: Trace | Untraceable
    try:
        result = call(values)
        try:
            outcome = _trace_of(result, recorder, inputs, owners, given, before)
            _check_effects(arguments, values, given, roots, before)
        except Untraceable as obstacle:
            outcome = obstacle
    except (TypeError, AttributeError) as error:
        if not arguments.numbers:
            raise
        for owner, value in zip(touchable, saved, strict=True):
            owner._value = value
        inputs, originals = saved, {}
        # The plain call raises this again, unless a stand-in for a number was the cause.
        raise Untraceable(f"tracing it failed with {type(error).__name__}: {error}") from None
    finally:
        tape.recording.reset(token)
        changed = [owner for owner, node in zip(arguments.owners, inputs, strict=False) if owner._value is not node]
        for owner, node, value in zip(arguments.owners, inputs, saved, strict=False):
            owner._value = value if owner._value is node else owner._value
        arguments.write_back(changed)
        arguments.update_containers(originals)
    return outcome, arguments.restored(result, originals)


def _check_effects(
    arguments: Arguments, values: Any, given: list[Any], roots: tuple[Any, ...], before: Surroundings
) -> None:
    after: list[Any] = []
    if trees.flatten(values, after) != arguments.form or any(map(operator.is_not, after, given)):
        raise Untraceable("it changes a list or dict among its arguments")
    if not before.is_unchanged() or Surroundings(*roots).arrays.keys() != before.arrays.keys():
        raise Untraceable("it changes a global, closure or attribute value")


def _trace_of(
    result: Any, recorder: Tape, inputs: list[Node], owners: list[Handle], given: list[Any], surroundings: Surroundings
) -> Trace:
    if recorder.obstacle:
        raise Untraceable(*recorder.obstacle)
    leaves: list[Any] = []
    form = trees.flatten(result, leaves)
    passed = {id(leaf): _Argument(index) for index, leaf in enumerate(given) if type(leaf) is Array}
    results = [passed.get(id(leaf)) or _described(leaf, owners, surroundings) for leaf in leaves]
    runtime.evaluate([owner._value for owner in owners])
    if recorder.obstacle:
        raise Untraceable(*recorder.obstacle)
    values = [recorder.number_of(owner._value) for owner in owners]
    changed = [(index, values[index]) for index, node in enumerate(inputs) if owners[index]._value is not node]
    new = [(value, owner._layout, owner._writeable) for value, owner in zip(values, owners, strict=True)][len(inputs) :]
    recorder.close(set(values))
    shared = {value for value in values if value < len(inputs) or values.count(value) > 1}
    places = {value: owner._value.home for value, owner in zip(values, owners, strict=True)}
    return Trace(recorder, surroundings, changed, new, form, results, shared, places)


def _described(leaf: Any, owners: list[Handle], surroundings: Surroundings) -> Any:
    """How a replay makes this part of the result. New owners are appended to `owners`."""
    if type(leaf) is LiveNumber or isinstance(leaf, _CONSTANTS):
        return leaf
    if not isinstance(leaf, Array):
        raise Untraceable(f"it returns a {type(leaf).__name__}")
    if id(leaf._holder) in surroundings.arrays:
        raise Untraceable("it returns a global or closure array")
    leaf._narrow()
    if isinstance(leaf._owner, Component):
        if any(leaf._base is owner for owner in owners):
            raise Untraceable("it returns the real or imaginary part of an array that it also takes or returns")
        leaf = Array(leaf._read())
    owner = leaf._root
    if not any(owner is known for known in owners):
        owners.append(owner)
    index = next(k for k, known in enumerate(owners) if known is owner)
    return _ArrayResult(index, None if owner is leaf else leaf._layout, leaf._writeable)
