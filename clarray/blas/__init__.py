"""BLAS with the conventions of `scipy.linalg.blas`."""
