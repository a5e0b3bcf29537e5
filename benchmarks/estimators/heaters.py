"""`identify` on two logs of a real heater, beside SciPy's fit of the simulated response to each whole log."""

from pathlib import Path

import numpy as np
from compiled import model_of, print_head, print_row
from scipy.optimize import least_squares
from scipy.signal import lfilter

from estimators.records import read_table
from estimators.running import Device
from ntc.ir.arrays import Floats

ERROR_MAX = 0.06


def fitted(u: Floats, drive: Floats, dt: float) -> Floats:
    """The time constant and the gain. The response starts at the first sample, and its offset is free."""

    def errors(law: Floats) -> Floats:
        tau, gain, offset = law
        kept = np.exp(-dt / tau)
        driven = lfilter([0, (1 - kept) * gain], [1, -kept], drive)
        return np.asarray(offset + (u[0] - offset) * kept ** np.arange(len(u)) + driven - u)

    return np.asarray(least_squares(errors, [100, 1, u[0]]).x[:2])


def report(folder: Path) -> bool:
    met = True
    print_head("Log", "SciPy: seconds, gain", "Generated C", "Errors", "Determined")
    for name in ("heater_kelvin.csv", "heater_fahrenheit.csv"):
        seconds, drive, u = read_table(folder / name).T
        dt = float(np.diff(seconds).mean())
        layer = {"name": "plant", "type": "identify", "dt": dt}
        device = Device(model_of(input={"ranges": [[0, 400], [0, 255]]}, layers=[layer]))
        a, b, _, determined = device.play(np.column_stack([u, drive]))[-1]
        theirs, ours = fitted(u, drive, dt), np.array([1 / a, b / a])
        errors = ours / theirs - 1
        laws = (f"{tau:.0f}, {gain:.3f}" for tau, gain in (theirs, ours))
        print_row(f"`{name}`", *laws, ", ".join(f"{error:+.1%}" for error in errors), int(determined))
        met &= bool(abs(errors).max() <= ERROR_MAX and determined and not device.flags)
    return met
