"""Maps and copies."""
