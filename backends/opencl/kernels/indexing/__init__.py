"""Gathers, scatters, masks and joins."""
