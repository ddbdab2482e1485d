"""The graph: types, nodes, index maps, the primitives, and how a pending graph is traced."""
