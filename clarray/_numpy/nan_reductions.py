"""Reductions that pass over NaNs."""

__all__: list[str] = []
