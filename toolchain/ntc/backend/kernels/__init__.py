"""The kernels that are written by hand, for `arm.Assembler`. Each is the twin of portable C in a template."""
