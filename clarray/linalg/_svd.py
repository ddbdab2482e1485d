"""Singular values, and what follows from them."""

__all__: list[str] = []
