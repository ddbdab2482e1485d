"""Cholesky factors, and solves with them."""

__all__: list[str] = []
