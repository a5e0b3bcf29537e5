import io
import zipfile
from pathlib import Path

import numpy as np

from ntc.build.host import load_shared
from ntc.codegen.context import Context
from ntc.commands.result import PathName, Result, optional_path
from ntc.engines.base import Engine, IntegerEngine
from ntc.engines.host import HostEngine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.errors import NtcError, suggest
from ntc.files import check_writable, stamp, write_stamped
from ntc.frontend.load import Model, load
from ntc.ir.arrays import Floats
from ntc.targets import load_target
from ntc.verify.ranges import RangeWatch

ENGINES = ("float", "int", "c")


def run(net: PathName, *, data: PathName | None = None, engine: str = "int", output: PathName | None = None) -> Result:
    """Run samples through one engine. Without `output`, the result holds them as `outputs`."""
    if engine.lower() not in ENGINES:
        raise NtcError(f"unknown engine {engine!r}; {suggest(engine, ENGINES)}")
    if output is not None:
        check_writable(Path(output), "run")
    model = load(Path(net), optional_path(data))
    samples = model.samples(optional_path(data))
    if samples is None:
        raise NtcError(f"{net}: there is nothing to run; pass --data, or add `data: FILE.npz` to net.yaml")

    runner = _engine(model, engine.lower())
    watch = RangeWatch(runner.program, samples) if isinstance(runner, IntegerEngine) else None
    outputs = np.empty((*samples.inputs.shape[:2], model.graph[model.graph.output].size))
    for batch, step, values in runner.steps(samples.inputs):
        outputs[batch, step] = values
        if watch and isinstance(runner, IntegerEngine):
            watch.observe(runner, batch, step)

    alerts = watch.alerts if watch else []
    classes = outputs.sum(axis=1).argmax(axis=1)
    accuracy = None if samples.labels is None else float(np.mean(classes == samples.labels))
    facts = {"engine": engine.lower(), "shape": list(outputs.shape), "accuracy": accuracy, "alerts": alerts}
    lines = [("ran", f"{outputs.shape[0]:,} samples of {outputs.shape[1]:,} steps on the {engine} engine")]
    lines += [] if accuracy is None else [("accuracy", f"{accuracy:.1%}")]
    lines += [("OUT OF RANGE", alert) for alert in alerts]
    if output is None:
        return Result(not alerts, {**facts, "outputs": outputs}, lines)
    write_stamped(Path(output), _npz(outputs), "run")
    return Result(not alerts, {**facts, "file": str(output)}, [*lines, ("wrote", str(output))])


def _engine(model: Model, name: str) -> Engine:
    if name == "float":
        return FloatEngine(model.graph)
    if name == "int":
        return IntEngine(model.program)
    return HostEngine(load_shared(Context.of(model.program, load_target("host"))))


def _npz(outputs: Floats) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, outputs=outputs)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = stamp("run").encode()
    return buffer.getvalue()
