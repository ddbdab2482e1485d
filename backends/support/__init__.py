"""Options, errors, and what the operating system provides."""
