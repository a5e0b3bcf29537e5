"""Learns from the events in the generated C, and plots the curve that a checkpoint then holds. Needs matplotlib.

python curve.py [PLOT.png]
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from make_events import TAU_MS, response, traces_of

import ntc

HERE = Path(__file__).parent
POINTS = 200


def main() -> None:
    gaps, jumps, teachers = np.loadtxt(HERE / "events.csv", delimiter=",", skiprows=1, unpack=True)
    traces, seconds = traces_of(gaps, jumps), np.cumsum(gaps) / 1000
    grid = np.linspace(0, traces.max(), POINTS)
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, sweep = Path(scratch, "learned.ntck"), Path(scratch, "sweep.npy")
        ntc.run(HERE / "net.yaml", engine="c", save=checkpoint)
        # Jumps with no gap between them raise the trace, and teach nothing.
        np.save(sweep, np.stack([0 * grid, np.diff(grid, prepend=0), 0 * grid], axis=1)[None])
        learned = ntc.run(HERE / "net.yaml", engine="c", data=sweep, load=checkpoint)["outputs"].ravel()
    print(f"the learned curve is {np.sqrt(np.mean((learned - response(grid)) ** 2)):.3f} RMS from the true one")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    left.plot(seconds, traces, ".", markersize=2)
    left.set(xlabel="Time, s", ylabel="Trace", title=f"{len(gaps):,} events, with tau = {TAU_MS:g} ms")
    right.plot(traces, teachers, ".", markersize=2, color="silver", label="teacher")
    right.plot(grid, learned, label="learned")
    right.plot(grid, response(grid), "k:", label="true response")
    right.set(xlabel="Trace", ylabel="Response", title="The spline, in integer C")
    right.legend(frameon=False)
    figure.savefig(plot := Path(sys.argv[1] if sys.argv[1:] else "my-curve.png"), dpi=100)
    print(f"wrote {plot}")


if __name__ == "__main__":
    main()
