"""Eigenvalues and eigenvectors."""

__all__: list[str] = []
