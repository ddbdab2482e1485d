"""Differences, gradients, interpolation, integration and convolution."""

__all__: list[str] = []
