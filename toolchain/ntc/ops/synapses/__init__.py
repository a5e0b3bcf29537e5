"""Weighted connections into a layer: the part that every operator with inputs shares."""
