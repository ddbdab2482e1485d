"""Unique values and set routines."""

__all__: list[str] = []
