"""Products of sparse matrices and dense ones."""
