"""What a computation means, with no device in it. Internal: nothing here is public API."""
