"""Straight-line code that recognises a graph which has come before, several times as fast as a search can list it.

For `x[1:] * 2` the function is, with `k0` and the like for what is known:

    def match(outputs):
        again = []
        n3, = outputs
        if n3.op is not k3: return
        if n3.recomputed: again.append(0)
        n1, n2, = n3.inputs
        if n2.op is not k2: return
        ...
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import DATA, SCALAR, Node
from clarray.ops.tracing.skeleton import Numbers, Skeleton

# Gives what `skeleton.find` would, but for the skeleton. For any other graph it gives None.
Matcher: TypeAlias = Callable[[Sequence[Node]], tuple[list[Node], Numbers, list[int]] | None]


def matcher_for(skeleton: Skeleton) -> Matcher:
    scope: dict[str, Any] = {}
    checks = "\n  ".join(_checks(skeleton, scope))
    count = len(skeleton.order)
    as_found = sorted(range(count), key=skeleton.order.__getitem__)
    shapes = _listed([f"n{k}.shape" for k in as_found])
    starts = _listed([f"start{k}" for k in as_found if type(skeleton.ops[skeleton.order[k]]) is tuple])
    source = f"""\
def match(outputs):
 again = []
 try:
  {checks}
 except ValueError:  # a node has another number of inputs
  return
 nodes = [{_listed([f"n{k}" for k in range(count)])}]
 if len(set(nodes)) == {count}:
  return nodes, (({shapes}), ({starts})), again
"""
    exec(compile(source, "<clarray matcher>", "exec"), scope)
    match: Matcher = scope.pop("match")
    return match


def _listed(items: Sequence[str]) -> str:
    return "".join(f"{item}, " for item in items)


def _checks(skeleton: Skeleton, scope: dict[str, Any]) -> Iterator[str]:
    """From the outputs backwards, so that each node has a name by the time that it is checked."""
    named: set[int] = set()
    yield from _naming(skeleton.outputs, "outputs", named)
    for k, place in reversed(list(enumerate(skeleton.order))):
        op = scope[f"k{k}"] = skeleton.ops[place]
        if type(op) is tuple:
            scope[f"k{k}"], scope[f"steps{k}"] = op
            yield f"op = n{k}.op"
            yield f"if type(op) is not k{k} or op.steps != steps{k}: return"
            yield f"start{k} = op.start"
        elif isinstance(op, Map) or op is DATA or op is SCALAR:
            yield f"if n{k}.op is not k{k}: return"
        else:
            yield f"if n{k}.op is not k{k} and n{k}.op != k{k}: return"
        if not (type(op) is tuple or isinstance(op, Map)):  # their types and ranks follow from their inputs'
            scope[f"dtype{k}"] = skeleton.dtypes[place]
            rank = "" if op is SCALAR else f" or len(n{k}.shape) != {skeleton.ranks[place]}"
            yield f"if n{k}.dtype is not dtype{k}{rank}: return"
        if sources := skeleton.edges[k]:
            yield f"if n{k}.recomputed: again.append({place})"
            yield from _naming(sources, f"n{k}.inputs", named)


def _naming(positions: Sequence[int], nodes: str, named: set[int]) -> list[str]:
    """Name these nodes. One that has a name already must be the same node."""
    names, lines = [], []
    for number, k in enumerate(positions):
        names.append(f"same{number}" if k in named else f"n{k}")
        lines += [f"if same{number} is not n{k}: return"] if k in named else []
        named.add(k)
    return [f"({_listed(names)}) = {nodes}", *lines]
