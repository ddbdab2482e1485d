"""Comparing whole arrays, and testing types and values."""

__all__: list[str] = []
