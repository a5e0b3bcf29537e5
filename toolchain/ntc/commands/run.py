import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ntc.build.host import load_shared
from ntc.codegen.context import Context
from ntc.commands.detecting import detection_lines, listed_detections
from ntc.commands.engine_names import known_engine
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.sample_runner import SampleRunner
from ntc.engines.base import Engine, IntegerEngine
from ntc.engines.host import HostEngine
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.errors import NtcError, amount
from ntc.files import check_writable, stamped_npz, write_stamped
from ntc.frontend.load import Model
from ntc.frontend.load import load as load_model
from ntc.frontend.samples import step_range
from ntc.ir.arrays import Array
from ntc.targets import load_target
from ntc.verify.ranges import RangeWatch
from ntc.verify.score import Score


def run(
    net: PathName,
    *,
    data: PathName | None = None,
    engine: str = "int",
    output: PathName | None = None,
    learn: bool | None = None,
    load: PathName | None = None,
    save: PathName | None = None,
    switches: Sequence[str] = (),
) -> Result:
    """Run samples through one engine. Without `output`, the result holds `outputs` and `classes`.

    `learn`, `load` and `save` are for models that learn; see `SampleRunner`. `switches` are as for `loop`.
    """
    engine = known_engine(engine)
    if output is not None:
        check_writable(Path(output), "run")
        if save is not None and Path(save).resolve() == Path(output).resolve():
            raise NtcError(f"{save}: the outputs go to this file; save the checkpoint to another")
    model = load_model(Path(net), optional_path(data))
    samples = model.samples(optional_path(data), streamed=True)
    if samples is None:
        raise NtcError(f"{net}: there is nothing to run; pass --data, or add `data: FILE.npz` to net.yaml")
    runner = SampleRunner.of(model, samples, learn, optional_path(load), optional_path(save), switches)

    stepper = _engine(model, engine, checkpoints=bool(load or save))
    watch = RangeWatch(stepper.program, samples) if isinstance(stepper, IntegerEngine) else None
    graph, in_integers = model.graph, isinstance(stepper, IntegerEngine)
    # A page of zeros takes no memory until it is written, which keeps a detector's long run small.
    detects = graph.class_rule.detecting is not None
    outputs = np.zeros((*samples.inputs.shape[:2], graph[graph.output].size), np.uint8 if detects else np.float64)
    score = Score(
        samples, graph.class_rule, outputs.shape[2], model.program[graph.output].format if in_integers else None
    )
    for batch, step, values in runner.play(stepper, samples):
        if values.any():
            outputs[batch, step] = np.where(samples.running(batch, step)[:, None], values, 0)
        score.add(batch, step, values)
        if watch and isinstance(stepper, IntegerEngine):
            watch.observe(stepper, batch, step)

    alerts = watch.alerts if watch else []
    accuracy, fit = score.accuracy, score.fit
    arrays: dict[str, Array] = {"outputs": outputs} | ({} if score.rule.regression else {"classes": score.classes})
    facts: dict[str, object] = {
        "engine": engine,
        "shape": list(outputs.shape),
        "accuracy": accuracy,
        "fit": fit and dataclasses.asdict(fit),
        "alerts": alerts,
    }
    lengths = step_range((samples.steps.min(), samples.steps.max()))
    lines = [("ran", f"{amount(len(samples), 'sample')} of {lengths} on the {engine} engine")]
    lines += [] if accuracy is None else [("accuracy", f"{accuracy:.1%}{' of steps' * (score.unit == 'step')}")]
    lines += [] if fit is None else [("targets", str(fit))]
    if detects:
        facts["detections"] = listed = listed_detections(model, samples, score.detections)
        lines += detection_lines(listed, samples)
    lines += [("OUT OF RANGE", alert) for alert in alerts]
    runner.save_from(stepper)
    facts, lines = facts | runner.facts(), lines + runner.lines()
    if output is None:
        return Result(not alerts, facts | arrays, lines)
    write_stamped(Path(output), stamped_npz(arrays, "run"), "run")
    return Result(not alerts, {**facts, "file": str(output)}, [*lines, ("wrote", str(output))])


def _engine(model: Model, name: str, checkpoints: bool) -> Engine:
    if name == "float":
        return FloatEngine(model.graph, model.program if checkpoints else None)
    if name == "int":
        return IntEngine(model.program)
    return HostEngine(load_shared(Context.of(model.program, load_target("host"))))
