"""Arrays in HDF5, Zarr and other sources that can be sliced."""

__all__: list[str] = []
