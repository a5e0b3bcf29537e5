"""Measured records. They are not part of the project.

data_sunspots.csv         to July 2026; WDC-SILSO, Royal Observatory of Belgium, www.sidc.be/silso (CC BY-NC 4.0)
data_nino34.csv           to July 2026; NOAA PSL, https://psl.noaa.gov/data/correlation/nina34.anom.data
heater_kelvin.csv         seconds, drive and temperature of a TCLab heater; APMonitor/arduino (Apache-2.0)
heater_fahrenheit.csv     likewise
machine_temperature.csv   a timestamp and a value, under a header; the Numenta Anomaly Benchmark (MIT)
office_temperature.csv    likewise
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ntc.ir.arrays import Floats

LAGS = 24
MISSING = -99.99


@dataclass(frozen=True)
class Record:
    """Steps LAGS..trained are for training, and those from `tested` on for testing."""

    x: Floats  # standardised by the training span
    trained: int
    tested: int

    @staticmethod
    def of(values: Floats) -> "Record":
        trained = int(0.7 * len(values))
        train = values[LAGS : trained + 1]
        return Record((values - train.mean()) / train.std(), trained, trained + len(values) // 10 + 1)

    @property
    def lags(self) -> Floats:
        """[steps, LAGS]: x[t], x[t-1], and so on."""
        return sliding_window_view(np.pad(self.x, (LAGS - 1, 0)), LAGS)[:, ::-1]

    def nmse(self, forecasts: Floats) -> float:
        """Of forecasts [steps, leads], over all leads and all origins in the test span."""
        truth = sliding_window_view(self.x[self.tested + 1 :], forecasts.shape[1])
        return float(np.mean((forecasts[self.tested :][: len(truth)] - truth) ** 2) / self.x[self.tested :].var())

    def persistence(self, leads: int) -> Floats:
        return np.tile(self.x[:, None], leads)

    def autoregression(self, leads: int) -> Floats:
        """AR(24), fitted once on the training span, and iterated."""
        z, y = self.lags[2 * LAGS - 2 : self.trained], self.x[2 * LAGS - 1 : self.trained + 1]
        weights, history = np.linalg.solve(z.T @ z + 0.1 * np.eye(LAGS), z.T @ y), self.lags
        for _ in range(leads):
            history = np.column_stack([history[:, :LAGS] @ weights, history])
        return history[:, leads - 1 :: -1]


def read_table(path: Path, **options: Any) -> Floats:
    try:
        return np.loadtxt(path, delimiter=",", **options)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None


def read_records(folder: Path) -> dict[str, Record]:
    try:
        sunspots = np.loadtxt(folder / "data_sunspots.csv", delimiter=";", usecols=3)
        rows = [line.split() for line in (folder / "data_nino34.csv").read_text().splitlines()]
        nino = np.array([row[1:] for row in rows if len(row) == 13 and row[0].isdigit()], np.float64).ravel()
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read the records in {folder}: {error}") from None
    return {"sunspots": Record.of(np.sqrt(sunspots)), "NINO3.4": Record.of(nino[nino != MISSING])}
