"""Tiling, repeating, rolling and padding."""

__all__: list[str] = []
