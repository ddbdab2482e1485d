"""Triangles, diagonals and grids."""

__all__: list[str] = []
