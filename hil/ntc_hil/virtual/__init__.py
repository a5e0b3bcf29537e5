"""A virtual board: Unicorn runs the firmware, and a model of the core's timing estimates its cycles."""
