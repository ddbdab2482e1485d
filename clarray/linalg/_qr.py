"""QR factors."""

__all__: list[str] = []
