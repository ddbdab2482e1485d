"""The cheapest order of a chain of products."""

from collections.abc import Sequence

from clarray.ops import graph
from clarray.ops.draft import Draft, rule
from clarray.ops.node import Node
from clarray.ops.primitives import Matmul

_LONGEST = 24  # the search is cubic, so longer chains are ordered piece by piece

Splits = dict[tuple[int, int], int]


def _cheapest(factors: Sequence[Node]) -> tuple[int, Splits]:
    """The fewest multiplications, and where to split each run `factors[start:stop]` for them."""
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
    return costs[0, len(factors)], splits


def _built(factors: Sequence[Node], splits: Splits, start: int, stop: int) -> Node:
    if stop - start == 1:
        return factors[start]
    cut = splits[start, stop]
    return graph.matmul(_built(factors, splits, start, cut), _built(factors, splits, cut, stop))


def cheapest_product(factors: Sequence[Node]) -> Node:
    return _built(factors, _cheapest(factors)[1], 0, len(factors))


def _multiplications(product: Node) -> int:
    return product.shape[-2] * product.shape[-1] * product.inputs[0].shape[-1]


@rule("chain order", Matmul)
def chain_order(node: Node, draft: Draft) -> Node | None:
    """`A @ B @ v` is `A @ (B @ v)`."""
    if (reader := draft.sole_reader(node)) is not None and isinstance(reader.op, Matmul):
        return None  # the chain's last product speaks for all
    factors, cost = list(node.inputs), _multiplications(node)
    while len(factors) < _LONGEST:
        inner = [k for k, each in enumerate(factors) if isinstance(each.op, Matmul) and draft.is_private(each)]
        if not inner:
            break
        dearest = max(inner, key=lambda k: _multiplications(factors[k]))
        cost += _multiplications(factors[dearest])
        factors[dearest : dearest + 1] = factors[dearest].inputs
    if len(factors) == 2:
        return None
    least, splits = _cheapest(factors)
    return _built(factors, splits, 0, len(factors)) if least < cost else None
