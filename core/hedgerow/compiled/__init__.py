"""What every compiled loop shares: the decorators, the disk cache and a few machine operations."""
