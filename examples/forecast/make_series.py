"""Writes my-data.npz: two cycles of 11 and 4.3 steps in noise, standardised."""

import numpy as np

STEPS = 400

t = np.arange(STEPS)
x = np.sin(2 * np.pi * t / 11) + 0.6 * np.sin(2 * np.pi * t / 4.3) + 0.15 * np.random.default_rng(0).normal(size=STEPS)
np.savez_compressed("my-data.npz", inputs=((x - x.mean()) / x.std()).astype(np.float32)[None, :, None])
