"""What runs a plan. Internal: nothing here is public API."""
