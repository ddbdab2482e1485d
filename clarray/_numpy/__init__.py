"""NumPy's functions, by family. Each module's `__all__` joins the `clarray` namespace."""
