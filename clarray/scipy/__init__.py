"""SciPy's `linalg`, `sparse` and `sparse.linalg`, on the device."""
