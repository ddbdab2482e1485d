"""The array type and the machinery that the NumPy namespace is written with."""
