"""What the kernels of factorisations share."""
