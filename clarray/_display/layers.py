"""Placing a directed acyclic graph in rows, so that edges run downwards and pass between the nodes."""

from collections.abc import Hashable, Mapping
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import networkx as nx

_GAP = 16
_SWEEPS = 3


class Placement(NamedTuple):
    width: float
    centres: dict[str, tuple[float, int]]  # each node's x and row
    routes: dict[tuple[str, str], list[float]]  # each edge's x in the rows that it passes through


def place(graph: "nx.DiGraph[str]", widths: Mapping[str, float]) -> Placement:
    depth = {node: row for row, nodes in enumerate(nx.topological_generations(graph)) for node in nodes}
    for node in graph:
        if not graph.in_degree(node):
            depth[node] = min((depth[reader] for reader in graph.successors(node)), default=1) - 1

    # A long edge gets a narrow node in each row on its way. Edges from one source share those.
    passes = {(a, b): [(a, row) for row in range(depth[a] + 1, depth[b])] for a, b in graph.edges}
    joined: nx.DiGraph[Hashable] = nx.DiGraph()
    rows: list[dict[Hashable, float]] = [{} for _ in range(max(depth.values()) + 1)]  # widths, left to right
    for node in graph:
        joined.add_node(node)
        rows[depth[node]][node] = widths[node]
    for (a, b), between in passes.items():
        joined.add_edges_from(pairwise([a, *between, b]))
        for point in between:
            rows[point[1]][point] = 0

    x: dict[Hashable, float] = {}
    for row in rows:
        x |= _spread(row, dict.fromkeys(row, 0.0))
    for sweep in range(2 * _SWEEPS + 1):
        order, neighbours = (rows[::-1], joined.succ) if sweep % 2 else (rows, joined.pred)
        for row in order:
            x |= _spread(row, {node: fmean([x[other] for other in neighbours[node]] or [x[node]]) for node in row})

    left = min(x[node] - width / 2 for row in rows for node, width in row.items()) - 2
    right = max(x[node] + width / 2 for row in rows for node, width in row.items()) + 2
    return Placement(
        right - left,
        {node: (x[node] - left, depth[node]) for node in graph},
        {edge: [x[point] - left for point in between] for edge, between in passes.items()},
    )


def _spread(widths: Mapping[Hashable, float], wanted: Mapping[Hashable, float]) -> dict[Hashable, float]:
    """Centres near those wanted, with no overlap."""
    x, edge = {}, -float("inf")
    for node in sorted(widths, key=wanted.__getitem__):
        x[node] = max(wanted[node], edge + widths[node] / 2)
        edge = x[node] + widths[node] / 2 + _GAP
    drift = fmean([x[node] - wanted[node] for node in x] or [0])
    return {node: centre - drift for node, centre in x.items()}
