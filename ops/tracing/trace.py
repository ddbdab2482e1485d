"""A pending graph reduced to its outline, which is the key of the plan cache, and its numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from operator import gt
from typing import NamedTuple, TypeAlias

from clarray.ops.ir import references
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import CLOCK, Node, Op
from clarray.ops.ir.primitives import Assign
from clarray.ops.ir.structure import keep_facts
from clarray.ops.tracing import trace_scalars
from clarray.ops.tracing.matching import Matcher, matcher_for
from clarray.ops.tracing.skeleton import Numbers, Skeleton, find

_MOST_REMEMBERED = 16
_WORTH_MATCHING = 100  # searches for one skeleton, which take about as long as compiling its matcher does
_MOST_HINTS, _MOST_CANDIDATES = 512, 8
_YOUNG, _OLD = 16, 512  # ages of graphs

# The matchers to try, by a hint at what a graph may be.
_candidates: dict[int | bytes, tuple[tuple[Skeleton, Matcher], ...]] = {}
_matcher = lru_cache(maxsize=512)(matcher_for)


class Interest(IntEnum):
    """Whether anything outside the traced graph refers to a node."""

    NONE = 0
    HELD = 1
    HELD_AGAIN = 2  # and an earlier plan computed it without storing it


# An operation, the positions of its inputs, its shape and type, and an `Interest`.
Entry: TypeAlias = tuple[Op, tuple[int, ...], Shape, DType, int]


@dataclass(frozen=True, eq=False)  # equal ones are one object for as long as they are cached
class Outline:
    """All that a plan depends on, but for the numbers."""

    skeleton: Skeleton
    interests: bytes  # an `Interest` for each node
    modest: tuple[tuple[int, bool], ...]  # scalars near one that scale a product's factor, and which are one or more
    repeats: tuple[tuple[int, int], ...]  # costly nodes, each with an earlier one of equal value
    held_inside: tuple[int, ...]  # pending nodes, other than outputs, to which something outside refers

    def entries(self, numbers: Numbers) -> list[Entry]:
        skeleton, shapes, starts = self.skeleton, numbers[0], iter(numbers[1])
        ops = [op[0](IndexMap(next(starts), op[1])) if type(op) is tuple else op for op in skeleton.ops]
        rows = zip(skeleton.order, skeleton.edges, self.interests, strict=True)
        entries: list[Entry] = []
        for k, sources, interest in rows:
            # An assignment has the shape of its target. With the very same symbols, a loop needs far fewer guards.
            shape = entries[sources[0]][2] if type(ops[k]) is Assign else shapes[k]
            entries.append((ops[k], sources, shape, skeleton.dtypes[k], interest))
        return entries


class Structure(NamedTuple):
    outline: Outline
    numbers: Numbers
    outputs: tuple[int, ...]
    held: bytes  # for each node, whether anything outside the graph refers to it


def trace(outputs: Sequence[Node]) -> tuple[list[Node], Structure]:
    """The nodes behind `outputs` in order, and their structure.

    Reference counts tell which values the user can still reach, at no cost while recording. A stray
    reference only makes a plan store or copy more than it must.
    """
    hint: int | bytes = 0
    if outputs:  # a short graph is told by its last operation and its age, but those of a loop differ in the middle
        age, hint = CLOCK.now - outputs[0].born, outputs[0].op.mark
        if 0 < age < _OLD:
            hint = hint + 256 * age if age < _YOUNG else bytes(CLOCK.marks_since(outputs[0].born))
    for skeleton, match in _candidates.get(hint, ()):  # noqa: B007
        if found := match(outputs):
            nodes, numbers, recomputed = found
            break
    else:
        nodes, skeleton, numbers, recomputed = find(outputs)
        _note_sighting(skeleton, hint)
    held = bytes(map(gt, references.counts(nodes), skeleton.inner_references))
    for index in skeleton.matrices:
        if held[index]:
            keep_facts(nodes[index])
    interests = _interests(skeleton, held, tuple(recomputed)) if recomputed else held
    modest = trace_scalars.modest(nodes, skeleton.scalings) if skeleton.scalings else ()
    repeats = _repeats(nodes, skeleton, numbers) if len(skeleton.costly) > 1 else ()
    outline = _outline(skeleton, interests, modest, repeats)
    return nodes, tuple.__new__(Structure, (outline, numbers, skeleton.outputs, held))


def _note_sighting(skeleton: Skeleton, hint: int | bytes) -> None:
    skeleton.sightings += 1
    if skeleton.sightings >= _WORTH_MATCHING:
        if len(_candidates) >= _MOST_HINTS:
            _candidates.clear()
        _candidates[hint] = ((skeleton, _matcher(skeleton)), *_candidates.get(hint, ()))[:_MOST_CANDIDATES]


@lru_cache(maxsize=512)
def _interests(skeleton: Skeleton, held: bytes, recomputed: tuple[int, ...]) -> bytes:
    """A value counts as recomputed if any part of it was."""
    places, again = set(recomputed), list[bool]()
    for place, sources in zip(skeleton.order, skeleton.edges, strict=True):
        again.append(place in places or any(again[source] for source in sources))
    return bytes(is_held and 1 + is_again for is_held, is_again in zip(held, again, strict=True))


def _repeats(nodes: list[Node], skeleton: Skeleton, numbers: Numbers) -> tuple[tuple[int, int], ...]:
    if (comparable := skeleton.comparable.get(numbers)) is None:
        if len(skeleton.comparable) == _MOST_REMEMBERED:
            skeleton.comparable.clear()
        comparable = skeleton.comparable[numbers] = trace_scalars.comparable(nodes, skeleton.costly)
    return trace_scalars.repeats(nodes, skeleton.edges, comparable) if comparable else ()


@lru_cache(maxsize=512)
def _outline(
    skeleton: Skeleton,
    interests: bytes,
    modest: tuple[tuple[int, bool], ...],
    repeats: tuple[tuple[int, int], ...],
) -> Outline:
    held = (k for k, sources in enumerate(skeleton.edges) if sources and interests[k])
    inside = tuple(k for k in held if k not in skeleton.outputs)
    return Outline(skeleton, interests, modest, repeats, inside)
