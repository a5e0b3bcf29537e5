"""Writes functions in Arm assembly: `Assembler` takes instructions over values, and gives the values registers."""
