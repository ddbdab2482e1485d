"""Joining and splitting arrays."""

__all__: list[str] = []
