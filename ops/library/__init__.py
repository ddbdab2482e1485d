"""Operations that have kernels of their own, other than linear algebra."""
