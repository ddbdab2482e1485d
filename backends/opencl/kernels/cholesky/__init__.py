"""Cholesky factorisation."""
