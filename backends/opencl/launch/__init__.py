"""An open device, and what every launch on it needs."""
