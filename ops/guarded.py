"""Products in a cheaper order than the written one, which gives way where it would leave the type's range.

Both orders have the same bound on rounding, but their intermediate values differ, and those may overflow or underflow.
A value that is finite and well above the smallest normal number has suffered neither, so most results are passed on
one flag. Failing that, the operands' ranges may show that a zero or a NaN is no accident.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from math import log2, prod
from typing import Any, NamedTuple

import numpy as np

from clarray.ops import dtypes, elementwise, graph
from clarray.ops.dtypes import BOOL, FLOAT32, DType, HostArray, Shape
from clarray.ops.elementwise import Map
from clarray.ops.node import Node, Op
from clarray.ops.primitives import Routine

WORTH_GUARDING = 1 << 16  # multiplications saved. Fewer would not repay the check


class Step(NamedTuple):
    """A value of the cheaper order. It sums products of its operands, or solves with the first."""

    result: Node
    operands: tuple[Node, ...]
    is_solve: bool = False


@dataclass(frozen=True, slots=True)
class Guarded(Routine):
    """The first input if the second is true, or if `is_sound` is. Else the value `as_written`.

    `entries` is the graph of both orders. Positions in it count on from the other inputs, which are its sources.
    """

    name = "range check"
    entries: tuple[tuple[Op, tuple[int, ...], Shape, DType], ...]
    written: int
    steps: tuple[tuple[int, tuple[int, ...], bool], ...]

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return (inputs[0],)

    def as_written(self, sources: Sequence[Node]) -> Node:
        return self._nodes(sources)[self.written]

    def is_sound(self, sources: Sequence[Node]) -> Node:
        nodes = self._nodes(sources)
        steps = [Step(nodes[k], tuple(nodes[j] for j in operands), is_solve) for k, operands, is_solve in self.steps]
        return _all_of([_is_in_range(step) for step in steps])

    def _nodes(self, sources: Sequence[Node]) -> list[Node]:
        nodes = list(sources)
        for op, inputs, shape, dtype in self.entries:
            nodes.append(Node(op, tuple(nodes[k] for k in inputs), shape, dtype))
        return nodes


def guarded(written: Node, steps: Sequence[Step], is_source: Callable[[Node], bool]) -> Node:
    """The last step's result, or else `written`. Both are made from sources, which alone are kept for that."""
    result = steps[-1].result
    if result.dtype.kind not in "fc":  # integers wrap alike in any order
        return result
    sources: dict[Node, None] = {}
    inner: dict[Node, None] = {}
    stack = [written, *(node for step in steps for node in (step.result, *step.operands))]
    while stack:
        node = stack.pop()
        if is_source(node):
            sources[node] = None
        elif missing := [each for each in node.inputs if each not in inner and each not in sources]:
            stack += [node, *missing]
        else:
            inner[node] = None
    place = {node: index for index, node in enumerate([*sources, *inner])}
    op = Guarded(
        tuple((node.op, tuple(place[each] for each in node.inputs), node.shape, node.dtype) for node in inner),
        place[written],
        tuple((place[step.result], tuple(place[each] for each in step.operands), step.is_solve) for step in steps),
    )
    is_plain = _all_of([graph.apply(_is_ordinary(result.dtype), step.result) for step in steps])
    return Node(op, (result, is_plain, *sources), result.shape, result.dtype)


@cache
def _is_ordinary(dtype: DType) -> Map:
    info = np.finfo(dtype)
    least = float(info.smallest_normal / info.eps)
    size = "(fabs({0}.x) + fabs({0}.y))" if dtype.kind == "c" else "fabs({0})"
    code = f"({size} >= {least.hex()}{'f' * (info.dtype == FLOAT32)}) & ({size} < INFINITY)"
    return Map("is in range", lambda x: (abs(x) >= least) & np.isfinite(x), (dtype,), BOOL, code)


def _folded(name: str, node: Node) -> Node:
    return graph.reduce(name, node, tuple(range(len(node.shape))))


def _all_of(truths: Sequence[Node]) -> Node:
    """Those of one shape share a launch."""
    both = partial(graph.call, "logical_and")
    shapes = dict.fromkeys(each.shape for each in truths)
    alike = (reduce(both, [each for each in truths if each.shape == shape]) for shape in shapes)
    return reduce(both, [_folded("logical_and", each) for each in alike])


def _reach(name: str, node: Node) -> Node:
    """By how many powers of two the "minimum" or "maximum" of the finite, non-zero sizes lies below or above one."""
    size, zero = graph.call("absolute", node), graph.scalar(0, dtypes.real_part(node.dtype))
    counts = graph.call("logical_and", graph.call("isfinite", size), size)
    extreme = _folded(name, graph.apply(elementwise.where(size.dtype), counts, size, graph.scalar(1, size.dtype)))
    return graph.call("absolute", graph.call(name, graph.call("log2", extreme), zero))


def _is_in_range(step: Step) -> Node:
    """Whether no term underflowed, and all that is not finite comes from the operands."""
    result, operands, is_solve = step
    info: Any = np.finfo(result.dtype)

    def is_within(reaches: list[Node], limit: float) -> Node:
        return graph.call("less", reduce(partial(graph.call, "add"), reaches), graph.scalar(limit, info.dtype))

    below = [_reach("minimum", each) for each in operands]
    is_finite = _folded("logical_and", graph.call("isfinite", result))
    if is_solve:  # the results of a solve enter its later terms, so the operands alone do not bound those
        below += [_reach("minimum", result), _reach("maximum", operands[0])]
    else:
        most_terms = prod(each.size for each in operands)
        is_bounded = is_within([_reach("maximum", each) for each in operands], info.maxexp - 1 - log2(most_terms))
        is_finite = graph.call("logical_or", is_finite, is_bounded)
    return graph.call("logical_and", is_finite, is_within(below, -info.minexp))
