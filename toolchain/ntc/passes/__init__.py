"""From `Graph` to `Program`."""
