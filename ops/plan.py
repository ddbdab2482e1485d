"""A schedule as users see it."""

from math import prod
from typing import Any

import networkx as nx

from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.sizes import format_bytes
from clarray.ops.schedule.steps import Alias, Output, Schedule


def _describe(shape: Shape, dtype: DType) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


def _bytes(value: Output) -> int:
    return prod(value.shape) * value.dtype.itemsize


class Plan:
    """The steps that would compute some arrays, as `clarray.explain` returns them."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    @property
    def flops(self) -> int:
        """The nominal operation count of the products and solves."""
        return self._schedule.flops

    @property
    def rewrites(self) -> tuple[str, ...]:
        """The names of the rewrite rules that were applied."""
        return self._schedule.rewrites

    def to_networkx(self) -> "nx.DiGraph[str]":
        """Inputs and steps as nodes with `kind`, `label` and `bytes`; an edge for each value passed."""
        result: nx.DiGraph[str] = nx.DiGraph()
        makers = {}
        for number, value in enumerate(self._schedule.inputs, 1):
            makers[value.slot] = name = f"input {number}"
            result.add_node(name, kind="input", label=_describe(value.shape, value.dtype), bytes=_bytes(value))
        for number, (step, _, _) in enumerate(self._schedule.stages, 1):
            name = f"step {number}"
            stored = 0 if isinstance(step, Alias) else sum(map(_bytes, step.outputs))
            results = ", ".join(_describe(output.shape, output.dtype) for output in step.outputs)
            result.add_node(name, kind=type(step).__name__.lower(), label=step.label, results=results, bytes=stored)
            result.add_edges_from((makers[slot], name) for slot in step.reads)
            makers.update((output.slot, name) for output in step.outputs)
        return result

    def __repr__(self) -> str:
        graph = self.to_networkx()
        steps: list[tuple[str, dict[str, Any]]] = [n for n in graph.nodes(data=True) if n[1]["kind"] != "input"]
        if not steps:
            return "Plan: nothing to compute"
        stored = format_bytes(sum(step["bytes"] for _, step in steps))
        work = f", {self.flops:.3g} flops" if self.flops else ""
        lines = [f"Plan: {len(steps)} step{'s' * (len(steps) > 1)}, {stored} stored{work}"]
        lines += [f"  {name}: {node['label']}" for name, node in graph.nodes(data=True) if node["kind"] == "input"]
        for name, step in steps:
            sources = ", ".join(graph.predecessors(name))
            lines.append(f"  {name}: {step['results']} = {step['label']}" + f"  <- {sources}" * bool(sources))
        if self.rewrites:
            lines.append(f"  rewrites: {', '.join(dict.fromkeys(self.rewrites))}")
        return "\n".join(lines)
