"""examples/forecast on the records, each forecast made before its value is seen."""

from pathlib import Path

import numpy as np
from compiled import print_head, print_row

from estimators.records import read_records, read_table
from estimators.running import FORECAST, Device, example

NMSE_MAX = {"sunspots": 0.101, "NINO3.4": 0.070}
RATIO_MAX = 0.96  # to the squared error of persistence
FIRST, LAST = 500, 7000  # of the temperatures that are scored


def report(folder: Path) -> bool:
    device, met = Device(example(FORECAST)), True
    print_head("Raw series", "Squared error, over that of persistence")
    for name in ("machine_temperature.csv", "office_temperature.csv"):
        x = read_table(folder / name, skiprows=1, usecols=1)[:LAST]
        errors = device.init().play(x[:, None])[FIRST:-1, 0] - x[FIRST + 1 :]
        ratio = np.mean(errors**2) / np.mean(np.diff(x[FIRST:]) ** 2)
        print_row(f"`{name}`", f"{ratio:.3f}")
        met &= bool(ratio <= RATIO_MAX) and not device.flags

    print_head("Record", "Generated C", "Persistence", "AR(24), fitted once")
    for name, record in read_records(folder).items():
        forecasts = device.init().play(record.x[:, None]), record.persistence(1), record.autoregression(1)
        scores = [record.nmse(each) for each in forecasts]
        print_row(name, *(f"{score:.4f}" for score in scores))
        met &= scores[0] <= NMSE_MAX[name] and not device.flags
    return met
