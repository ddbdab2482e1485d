"""The products that `numpy.linalg` offers."""

__all__: list[str] = []
