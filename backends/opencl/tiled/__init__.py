"""Values as grids of tiles, and the means to work on them in blocks."""
