"""The graph: types, nodes, index maps, the primitives, and symbols for their numbers."""
