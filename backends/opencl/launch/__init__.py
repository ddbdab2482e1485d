"""Kernels on data that is on the device in one piece. Nothing here knows of tiles."""
