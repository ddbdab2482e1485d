"""Handles over nodes, and how users' operands become nodes."""
