"""From `Program` to C, and the audit of that C."""
