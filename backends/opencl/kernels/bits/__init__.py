"""Packing truth values into bytes."""
