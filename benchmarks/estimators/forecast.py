"""examples/forecast on the records, each forecast made before its value is seen."""

from compiled import in_c, print_head, print_row

from estimators.records import Record
from estimators.running import FORECAST, example, outputs
from ntc.engines.numpy_models import FloatEngine

NMSE_MAX = {"sunspots": 0.102, "NINO3.4": 0.074}


def report(records: dict[str, Record]) -> bool:
    model, met = example(FORECAST), True
    engines = in_c(model), FloatEngine(model.graph)
    print_head("Record", "Generated C", "Float", "Persistence", "AR(24), fitted once")
    for name, record in records.items():
        forecasts = [outputs(engine, record.x[None, :, None])[0] for engine in engines]
        scores = [record.nmse(each) for each in (*forecasts, record.persistence(1), record.autoregression(1))]
        print_row(name, *(f"{score:.4f}" for score in scores))
        met &= scores[0] <= NMSE_MAX[name] and not engines[0].flags().any()
    return met
