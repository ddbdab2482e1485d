"""Datasets: arrays in HDF5, Zarr, or anything else that gives and takes slices."""
