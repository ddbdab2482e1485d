"""From a formula to C, and from C to a program."""
