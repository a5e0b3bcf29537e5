"""Writes my-data.csv: two runs of the plant du/dt = -2 u + 3 I, with noise of a fifth of the size of u."""

import numpy as np

A, B, DT, NOISE = 2.0, 3.0, 0.01, 0.2
RUNS, STEPS, HOLD = 2, 1000, 50

random = np.random.default_rng(0)
drive = np.repeat(random.choice([-1.0, 1.0], (RUNS, STEPS // HOLD)), HOLD, axis=1)
u = np.zeros((RUNS, STEPS + 1))
for t in range(STEPS):
    u[:, t + 1] = (u[:, t] + B * DT * drive[:, t]) / (1 + A * DT)
measured = u[:, 1:] + NOISE * u.std() * random.normal(size=drive.shape)
rows = np.column_stack([np.repeat(np.arange(RUNS), STEPS), measured.ravel(), drive.ravel()])
np.savetxt("my-data.csv", rows, "%.4g", ",", header="sample,u,I", comments="")
