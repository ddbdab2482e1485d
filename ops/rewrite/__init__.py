"""Rules that replace part of a graph by a cheaper equivalent."""
