"""Factorisations, solves and special products."""
