"""Maps that a custom call's own kernel computes: before its work as a prologue, or after it as an epilogue.

They are a tuple of terms, the last of which is the result. Their arrays and then their scalars are the call's last
inputs.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import CustomCall, View
from clarray.ops.tracing.draft import Draft

_MOST_TERMS, _MOST_OPERANDS = 48, 12  # so that the arguments fit on every device


class Term(NamedTuple):
    """An operation on earlier terms, or the next array or scalar."""

    op: Map | Literal["load", "scalar"]
    arguments: tuple[int, ...]
    dtype: DType


Terms: TypeAlias = tuple[Term, ...]


class CallWithMaps(CustomCall):
    __slots__ = ()

    @property
    def terms(self) -> Terms:
        raise NotImplementedError

    @property
    def scalar_types(self) -> list[DType]:
        return [term.dtype for term in self.terms if term.op == "scalar"]

    @property
    def numbers(self) -> int:
        return len(self.scalar_types)

    @property
    def inner_types(self) -> tuple[DType, ...]:
        operands = (dtype for term in self.terms if isinstance(term.op, Map) for dtype in term.op.operands)
        return (*operands, *(term.dtype for term in self.terms))

    def typed(self, numbers: Sequence[Any]) -> list[Any]:
        """Its scalars as NumPy's, from Python's numbers."""
        return [dtype.type(number) for dtype, number in zip(self.scalar_types, numbers, strict=True)]

    def maps_on_host(self, inputs: Sequence[HostArray]) -> HostArray:
        given = {"load": iter(inputs), "scalar": iter(inputs[len(inputs) - self.numbers :])}
        results: list[HostArray] = []
        for op, arguments, dtype in self.terms:
            if isinstance(op, Map):
                operands = map(_converted, (results[k] for k in arguments), op.operands)
                results.append(np.asarray(op.function(*operands), dtype))
            else:
                results.append(np.asarray(next(given[op]), dtype))
        return results[-1]


def _converted(array: HostArray, dtype: DType) -> HostArray:
    return (array if dtype.kind in "cb" else array.real).astype(dtype, copy=False)


class Inliner:
    """Collects the terms of maps that nothing else reads. Its `loads` all have one shape."""

    def __init__(self, shape: Shape, draft: Draft) -> None:
        self.terms: list[Term] = []
        self.loads: list[Node] = []
        self.scalars: list[Node] = []
        self.places: dict[Node, int] = {}  # among the terms
        self._shape, self._draft = shape, draft

    @property
    def fits(self) -> bool:
        return len(self.terms) <= _MOST_TERMS and len(self.loads) + len(self.scalars) <= _MOST_OPERANDS

    def compute(self, node: Node, depth: int = 0) -> None:
        assert isinstance(node.op, Map)
        self.terms.append(Term(node.op, tuple([self._place_of(each, depth) for each in node.inputs]), node.dtype))

    def _place_of(self, node: Node, depth: int) -> int:
        if isinstance(node.op, View) and node.inputs[0].op is SCALAR:
            node = node.inputs[0]
        if node in self.places:
            return self.places[node]
        is_part = type(node.op) is Map and self._draft.is_private(node) and node.shape in (self._shape, ())
        if is_part and depth + len(self.terms) < _MOST_TERMS:
            self.compute(node, depth + 1)
        elif node.op is SCALAR:
            self.scalars.append(node)
            self.terms.append(Term("scalar", (), node.dtype))
        else:
            self.loads.append(graph.broadcast(node, self._shape))
            self.terms.append(Term("load", (), node.dtype))
        self.places[node] = len(self.terms) - 1
        return self.places[node]
