"""Norms and condition numbers."""

__all__: list[str] = []
