"""Elementwise operations beyond NumPy's ufuncs."""
