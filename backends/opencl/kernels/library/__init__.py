"""C helpers that generated kernels include."""
