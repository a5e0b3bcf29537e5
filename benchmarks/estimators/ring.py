"""The ring learner of Singh, "Morphogenetic Bi-Modal Networks" (2026), as a check of conformance.

Each of 24 nodes holds one lag, and regresses its derivative on its differences from the others. A node is an instance
of one small model. The forecasts are then iterated here, in float, from the mean of the nodes' coefficients.
"""

import numpy as np
from compiled import in_c, model_of, print_head, print_row

from estimators.records import LAGS, Record
from estimators.running import outputs
from ntc.engines.base import Engine
from ntc.engines.numpy_models import FloatEngine
from ntc.frontend.load import Model
from ntc.ir.arrays import Floats

RATE = 0.15
OFFSETS = np.array([*range(-12, 0), *range(1, 13)])
LEADS = (1, 6, 12, 24)
INTEGER_ERROR_MAX = 0.01
PUBLISHED = {  # at each of LEADS; for the ring, then at one lead after a tenth of the training
    ("sunspots", "ring, float"): (0.1156, 0.1972, 0.2960, 0.6072, 0.1149),
    ("sunspots", "persistence"): (0.1187, 0.1928, 0.2836, 0.5783),
    ("sunspots", "AR(24)"): (0.0946, 0.1350, 0.1773, 0.2822),
    ("NINO3.4", "ring, float"): (0.1015, 0.5384, 0.9195, 1.3334, 0.0871),
    ("NINO3.4", "persistence"): (0.0854, 0.5485, 1.0283, 1.6785),
    ("NINO3.4", "AR(24)"): (0.0749, 0.4268, 0.7386, 1.0047),
}


def node() -> Model:
    """Its inputs are its own value, then the differences."""
    slope = {"name": "slope", "type": "smooth", "channels": 0, "rate": RATE, "emit": "continuous_derivative"}
    regressors = [{"from": "input", "channels": "1..24"}, "one"]  # not `intercept`: the study's ridge shrinks that too
    law = {"name": "law", "type": "ridge", "target": "slope", "regressors": regressors}
    keys = {"memory": 200, "ridge": 0.1, "ridge_of": "trace", "sweeps": 4, "idle": "learn"}
    layers = [slope, {"name": "one", "type": "constant"}, law | keys]
    return model_of(input={"size": LAGS + 1, "range": [-16, 16]}, layers=layers)


def _differences(lags: Floats, k: int) -> Floats:
    return np.asarray(lags[:, (k + OFFSETS) % LAGS] - lags[:, k, None])


def _forecasts(record: Record, law: Floats, leads: int) -> Floats:
    share, window, average = -np.expm1(-RATE), np.empty_like(record.x), 0.0
    for step, value in enumerate(record.x):
        window[step] = average = average + share * (value - average)
    lags, forecasts = record.lags, []
    for _ in range(leads):
        forecast = window + (_differences(lags, 0) @ law[:-1] + law[-1]) / RATE
        window = window + share * (forecast - window)
        # The source shifts the forecast in twice, and its figures need that.
        lags = np.column_stack([forecast, forecast, lags[:, 1:-1]])
        forecasts.append(forecast)
    return np.column_stack(forecasts)


def ring_scores(engine: Engine, record: Record) -> list[float]:
    lags = record.lags[LAGS : record.trained + 1]
    inputs = np.stack([np.column_stack([lags[:, k], _differences(lags, k)]) for k in range(LAGS)])
    laws = outputs(engine, inputs).mean(axis=0)
    early = laws[(record.trained - LAGS) // 10]
    return [record.nmse(_forecasts(record, law, leads)) for law, leads in [*((laws[-1], n) for n in LEADS), (early, 1)]]


def report(records: dict[str, Record]) -> bool:
    model, met = node(), True
    print_head("Record", "Method", *(f"Leads 1..{n}" if n > 1 else "Lead 1" for n in LEADS), "Lead 1, trained on 10%")
    for name, record in records.items():
        rows = {
            "ring, float": ring_scores(FloatEngine(model.graph), record),
            "ring, generated C": ring_scores(in_c(model), record),
            "persistence": [record.nmse(record.persistence(leads)) for leads in LEADS],
            "AR(24)": [record.nmse(record.autoregression(leads)) for leads in LEADS],
        }
        for method, scores in rows.items():
            print_row(name, method, *(f"{score:.4f}" for score in scores))
            if published := PUBLISHED.get((name, method)):
                met &= tuple(round(score, 4) for score in scores) == published
        met &= np.allclose(rows["ring, generated C"], rows["ring, float"], rtol=INTEGER_ERROR_MAX, atol=0)
    return met
