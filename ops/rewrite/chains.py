"""The cheapest way through a chain of products, with the inverses and scalings in it."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Iota, Matmul, View
from clarray.ops.ir.structure import is_identity
from clarray.ops.linalg.guarded import WORTH_GUARDING, Step, guarded
from clarray.ops.rewrite.inverses import as_solve, inverse_in
from clarray.ops.rewrite.products import is_symmetric, is_thin, scaled_like, seen_like, viewed
from clarray.ops.tracing.draft import Draft, rule
from clarray.ops.tracing.trace_scalars import scaled_array

_LONGEST = 24  # the search is cubic, so longer chains are ordered piece by piece
_COST_OF_CHECK = 8  # multiplications that take as long as checking one element
_SMALLEST_COPY = 1 << 22  # elements

Splits = dict[tuple[int, int], int]


def _cheapest(factors: Sequence[Node]) -> Splits:
    """Where to split each run `factors[start:stop]` for the fewest multiplications."""
    edges = [factor.shape[-2] for factor in factors] + [factors[-1].shape[-1]]
    costs = {(start, start + 1): 0 for start in range(len(factors))}
    splits: Splits = {}
    for length in range(2, len(factors) + 1):
        for start in range(len(factors) - length + 1):
            stop = start + length
            costs[start, stop], splits[start, stop] = min(
                (costs[start, cut] + costs[cut, stop] + edges[start] * edges[cut] * edges[stop], cut)
                for cut in range(stop - 1, start, -1)
            )
    return splits


def cheapest_product(factors: Sequence[Node], multiply: Callable[[Node, Node], Node] = graph.matmul) -> Node:
    def built(start: int, stop: int) -> Node:
        if stop - start == 1:
            return factors[start]
        return multiply(built(start, splits[start, stop]), built(splits[start, stop], stop))

    splits = _cheapest(factors)
    return built(0, len(factors))


def _multiplications(a: Node, b: Node) -> int:
    return prod(a.shape) * b.shape[-1]


class _Chain:
    """A product, taken apart as far as nothing else needs its parts."""

    def __init__(self, product: Node, draft: Draft) -> None:
        self._draft = draft
        self.factors: list[Node] = []
        self.products = [product]
        self.scalings: list[Node] = []
        self.steps: list[Step] = []
        self.solves = self.cost = 0
        stack = list(product.inputs[::-1])
        while stack:
            factor = stack.pop()
            inner = viewed(factor)
            if isinstance(factor.op, Matmul) and draft.is_private(factor):
                self.products.append(factor)
                stack += factor.inputs[::-1]
            elif (array := scaled_array(inner)) and draft.is_private(factor) and draft.is_private(inner):
                self.scalings.append(inner)
                stack.append(seen_like(factor, array))
            else:
                self.factors.append(factor)

    def rebuild(self) -> None:
        factors = self.factors
        while len(factors) > _LONGEST:  # from the thinner end
            piece = slice(_LONGEST) if factors[0].shape[-2] < factors[-1].shape[-1] else slice(-_LONGEST, None)
            factors = list(factors)
            factors[piece] = [cheapest_product(factors[piece], self._multiply)]
        result = cheapest_product(factors, self._multiply)
        for scaling in self.scalings:
            assert isinstance(scaling.op, Map)
            array = scaled_array(scaling)
            scalars = [graph.cast(each, result.dtype) for each in scaling.inputs if each is not array]
            if scaling.op.ufunc is np.divide:
                scalars = [graph.call("reciprocal", *scalars)]
            scaled = scaled_like(scaling, result)
            self.steps.append(Step(scaled, (result, *scalars)))
            result = scaled

    def _multiply(self, a: Node, b: Node) -> Node:
        self.cost += _multiplications(a, b)
        step = as_solve(a, b, self._draft) or Step(graph.matmul(a, b), (a, b))
        self.solves += step.is_solve
        self.steps.append(step)
        return step.result

    def scalings_are_in_the_way(self) -> bool:
        """Whether they hide that a product is symmetric, or cost a large copy. A thin product needs none."""
        last = self.products[0]
        copied = 0 if is_thin(last) else sum(scaling.size for scaling in self.scalings)
        return copied >= max(_SMALLEST_COPY, 4 * last.size) or (len(self.factors) == 2 and is_symmetric(*self.factors))

    def sources(self) -> set[Node]:
        """The values behind the factors that are stored in any case."""
        found, stack = set(), list(self.products[0].inputs)
        parts = {*self.products, *(inverse_in(factor, self._draft) for factor in self.factors)}
        while stack:
            node = stack.pop()
            is_fused = isinstance(node.op, Map) and (self._draft.is_private(node) or is_identity(node))
            if node in parts or is_fused or isinstance(node.op, View | Iota):
                stack += node.inputs
            else:
                found.add(node)
        return found


def _is_inside_a_chain(product: Node, draft: Draft) -> bool:
    reader = draft.sole_reader(product)
    while reader is not None and scaled_array(reader):
        reader = draft.sole_reader(reader)
    return reader is not None and isinstance(reader.op, Matmul)


@rule("", Matmul)
def cheaper_chain(node: Node, draft: Draft) -> Node | None:
    """`A @ B @ v` is `A @ (B @ v)`, `inv(A) @ B` is a solve, and `(s * A) @ B` is `s * (A @ B)`."""
    if _is_inside_a_chain(node, draft):
        return None  # the chain's last product speaks for all
    chain = _Chain(node, draft)
    if len(chain.factors) == 2 and not chain.scalings and not any(inverse_in(each, draft) for each in chain.factors):
        return None
    chain.rebuild()
    saved = sum(_multiplications(*product.inputs) for product in chain.products) - chain.cost
    is_cheaper = saved >= max(WORTH_GUARDING, _COST_OF_CHECK * sum(step.result.size for step in chain.steps))
    if not (is_cheaper or chain.solves or (chain.scalings and chain.scalings_are_in_the_way())):
        return None
    taken = {"scaled product": chain.scalings, "chain order": saved > 0, "inverse as solve": chain.solves}
    draft.applied += [name for name, is_taken in taken.items() if is_taken]
    return guarded(node, chain.steps, chain.sources().__contains__)
