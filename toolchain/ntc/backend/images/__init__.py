"""Convolutions, poolings and the cells behind them, as C that computes one row of an image at a time."""
