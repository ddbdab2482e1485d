"""What the array API standard has beyond NumPy's classic names."""

__all__: list[str] = []
