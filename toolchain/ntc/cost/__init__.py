"""What a step costs in the cycle model: layer by layer, and at worst."""
