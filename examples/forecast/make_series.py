"""Writes my-data.npz: two cycles of 11 and 4.3 steps in noise, about a level of 293, with one faulty sample."""

import numpy as np

STEPS, FAULT = 400, 350

t = np.arange(STEPS)
x = np.sin(2 * np.pi * t / 11) + 0.6 * np.sin(2 * np.pi * t / 4.3) + 0.15 * np.random.default_rng(0).normal(size=STEPS)
x[FAULT] += 2
np.savez_compressed("my-data.npz", inputs=(293 + x).astype(np.float32)[None, :, None])
