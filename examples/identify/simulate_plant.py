"""Writes my-data.csv: two runs of the plant du/dt = -2 (u - 20) + 3 I, with noise of a fifth of the deviation of u."""

import numpy as np

A, B, OFFSET, DT, NOISE = 2.0, 3.0, 20.0, 0.01, 0.2
RUNS, STEPS, HOLD = 2, 1000, 50

random = np.random.default_rng(0)
drive = np.repeat(random.choice([-1.0, 1.0], (RUNS, STEPS // HOLD)), HOLD, axis=1)
u, kept = np.zeros((RUNS, STEPS)), np.exp(-A * DT)
for t in range(1, STEPS):
    u[:, t] = kept * u[:, t - 1] + (1 - kept) * B / A * drive[:, t - 1]
measured = OFFSET + u + NOISE * u.std() * random.normal(size=drive.shape)
rows = np.column_stack([np.repeat(np.arange(RUNS), STEPS), measured.ravel(), drive.ravel()])
np.savetxt("my-data.csv", rows, "%.5g", ",", header="sample,u,I", comments="")
