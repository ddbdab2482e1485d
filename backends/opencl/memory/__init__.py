"""Where values live: device buffers, host memory and the spill file."""
