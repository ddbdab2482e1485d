"""Products on matrix units whose factors are first packed into the order in which the units read them."""
