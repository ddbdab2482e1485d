"""Polynomials as arrays of coefficients."""

__all__: list[str] = []
