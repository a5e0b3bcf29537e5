"""Data files as people save them: NumPy arrays, tables and event lists."""
