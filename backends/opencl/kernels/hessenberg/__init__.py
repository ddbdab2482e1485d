"""The Hessenberg form, and the eigenvectors of triangular matrices."""
