"""Products in a cheaper order than the written one, which gives way where it would leave the type's range.

Both orders have the same bound on rounding, but their intermediate values differ, and those may overflow or underflow.
A value that is finite and well above the smallest normal number has suffered neither, so most results are passed on
one flag. Failing that, the operands' ranges may show that a zero or a NaN is no accident.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from math import log2, prod
from typing import NamedTuple

import numpy as np

from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import BOOL, FLOAT32, DType, HostArray, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import SCALAR, Node, Op
from clarray.ops.ir.primitives import CustomCall, View

WORTH_GUARDING = 1 << 16  # multiplications saved. Fewer would not repay the check


class Step(NamedTuple):
    """A value of the cheaper order. It sums products of its operands, or solves with the first."""

    result: Node
    operands: tuple[Node, ...]
    is_solve: bool = False


@dataclass(frozen=True, slots=True)
class Guarded(CustomCall):
    """The first input if the second is true, or if `is_sound` is. Else the value `as_written`.

    `entries` is the graph of both orders. Positions in it count on from the other inputs, which are its sources.
    """

    name = "range check"
    entries: tuple[tuple[Op, tuple[int, ...], Shape, DType], ...]
    written: int
    steps: tuple[tuple[int, tuple[int, ...], bool], ...]
    scalar_types: tuple[DType, ...]  # of the last sources

    @property
    def numbers(self) -> int:
        return len(self.scalar_types)

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return (inputs[0],)

    def as_written(self, sources: Sequence[Node]) -> Node:
        return self._nodes(sources)[self.written]

    def is_sound(self, sources: Sequence[Node]) -> Node:
        steps = self._steps(self._nodes(sources))
        return _all_of([*map(_has_not_overflowed, steps), *_free_of_underflow(steps)])

    def is_finite_and_sound(self, result: Node, sources: Sequence[Node]) -> Node:
        """Much less work than `is_sound`, since an overflow in any step reaches the result."""
        steps = self._steps(self._nodes(sources))
        steps[-1] = steps[-1]._replace(result=result)
        return _all_of([graph.call("isfinite", result), *_free_of_underflow(steps)])

    def _nodes(self, sources: Sequence[Node]) -> list[Node]:
        nodes = list(sources)
        for op, inputs, shape, dtype in self.entries:
            nodes.append(Node(op, tuple(nodes[k] for k in inputs), shape, dtype))
        return nodes

    def _steps(self, nodes: list[Node]) -> list[Step]:
        return [Step(nodes[k], tuple(nodes[j] for j in operands), is_solve) for k, operands, is_solve in self.steps]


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
    given = sorted(sources, key=lambda node: node.op is SCALAR)
    place = {node: index for index, node in enumerate([*given, *inner])}
    op = Guarded(
        tuple((node.op, tuple(place[each] for each in node.inputs), node.shape, node.dtype) for node in inner),
        place[written],
        tuple((place[step.result], tuple(place[each] for each in step.operands), step.is_solve) for step in steps),
        tuple(node.dtype for node in given if node.op is SCALAR),
    )
    exposed = [graph.apply(_is_ordinary(result.dtype), step.result) for step in _exposed_to_underflow(steps)]
    is_plain = _all_of([*exposed, graph.call("isfinite", result)])
    return Node(op, (result, is_plain, *given), result.shape, result.dtype)


def _exposed_to_underflow(steps: Sequence[Step]) -> Sequence[Step]:
    """Nothing magnifies what a last product loses to underflow, and the written order's loses as much."""
    return steps if steps[-1].is_solve or len(steps[-1].operands) > 2 else steps[:-1]


@cache
def _is_ordinary(dtype: DType) -> Map:
    info = np.finfo(dtype)
    least = float(info.smallest_normal / info.eps)
    size = "(fabs({0}.x) + fabs({0}.y))" if dtype.kind == "c" else "fabs({0})"
    code = f"({size} >= {least.hex()}{'f' * (info.dtype == FLOAT32)}) & ({size} < INFINITY)"
    return Map("is in range", lambda x: (abs(x) >= least) & np.isfinite(x), (dtype,), BOOL, code)


def _reduced(name: str, node: Node) -> Node:
    return graph.reduce(name, node, tuple(range(len(node.shape))))


def _all_of(truths: Sequence[Node]) -> Node:
    """Those of one shape share a launch, which takes in the answer so far."""
    answer: list[Node] = []
    shapes = [each.shape for each in truths]  # their extents may be symbols, which are not for hashing
    for shape in sorted((shape for k, shape in enumerate(shapes) if shape not in shapes[:k]), key=prod):
        alike = [each for each in truths if each.shape == shape]
        answer = [_reduced("logical_and", reduce(partial(graph.call, "logical_and"), alike + answer))]
    return answer[0]


def _reach(name: str, node: Node) -> Node:
    """By how many powers of two the "minimum" or "maximum" of the finite, non-zero sizes lies below or above one."""
    if isinstance(node.op, View) and node.inputs[0].size < node.size:  # a broadcast
        node = node.inputs[0]
    size, zero = graph.call("absolute", node), graph.scalar(0, dtypes.real_part(node.dtype))
    counts = graph.call("logical_and", graph.call("isfinite", size), size)
    extreme = _reduced(name, graph.apply(elementwise.where(size.dtype), counts, size, graph.scalar(1, size.dtype)))
    return graph.call("absolute", graph.call(name, graph.call("log2", extreme), zero))


def _is_within(reaches: list[Node], limit: float) -> Node:
    return graph.call("less", reduce(partial(graph.call, "add"), reaches), graph.scalar(limit, reaches[0].dtype))


def _free_of_underflow(steps: Sequence[Step]) -> Iterator[Node]:
    """For each step where it matters, whether the smallest term that it can have is a normal number."""
    for result, operands, is_solve in _exposed_to_underflow(steps):
        below = [_reach("minimum", each) for each in operands]
        if is_solve:  # the results of a solve enter its later terms, so the operands alone do not bound those
            below += [_reach("minimum", result), _reach("maximum", operands[0])]
        yield _is_within(below, -np.finfo(result.dtype).minexp)


def _has_not_overflowed(step: Step) -> Node:
    """Whether all that is not finite comes from the operands."""
    is_finite = _reduced("logical_and", graph.call("isfinite", step.result))
    if step.is_solve:
        return is_finite
    limit = np.finfo(step.result.dtype).maxexp - 1 - log2(prod(each.size for each in step.operands))
    return graph.call("logical_or", is_finite, _is_within([_reach("maximum", each) for each in step.operands], limit))
