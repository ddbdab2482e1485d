"""The loop tree, and what can be learned about one. Nothing here knows of a device."""
