"""Layers of neurons that are given by their equation. docs/internals.md follows one from its text to its C."""
