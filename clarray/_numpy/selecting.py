"""Choosing and placing elements by index arrays and masks."""

__all__: list[str] = []
