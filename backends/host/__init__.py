"""What every backend shares on the host: the NumPy interpreter, and records of what ran."""
