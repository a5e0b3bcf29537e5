"""Times ntc beside three peers and the floor."""
