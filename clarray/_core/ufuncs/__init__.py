"""Objects that behave as NumPy's ufuncs do, and their methods."""
