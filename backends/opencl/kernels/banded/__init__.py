"""Linear systems with a few diagonals."""
