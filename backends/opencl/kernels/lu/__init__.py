"""LU factorisation."""
