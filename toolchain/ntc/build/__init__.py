"""From generated C to a host library, firmware, and the user's build folder."""
