"""Totals by bin."""
