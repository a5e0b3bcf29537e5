"""What commands say of a detector: its detections, and how they compare with the true events."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ntc.commands.result import Lines
from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.data.true_events import read_events
from ntc.frontend.load import Model
from ntc.ops.detector import Detector
from ntc.verify.detections import Detection
from ntc.verify.events import Sweep, sweep


def listed_detections(model: Model, data: Data, detections: Sequence[Detection]) -> list[dict[str, Any]]:
    """A detection's time is the end of its step, when the last of that step's samples has come in."""
    sampling, names = model.shape.sampling, model.shape.class_names
    return [
        {
            "seconds": sampling and float((step + 1) * sampling.period),
            "class": label,
            "name": names[label] if names else None,
            "sample": sample,
            "file": data.files[sample] if data.files else None,
            "step": step,
        }
        for sample, step, label in sorted(detections)
    ]


def detection_lines(listed: Sequence[dict[str, Any]], data: Data) -> Lines:
    lines = [("detections", f"{len(listed):,}")]
    for each in listed:
        when = f"step {each['step']:,}" if each["seconds"] is None else f"{each['seconds']:,.2f} s"
        where = f", in {each['file'] or 'sample ' + str(each['sample'])}" * (len(data) > 1)
        lines.append((f"  {when}", f"{each['name'] or 'class ' + str(each['class'])}{where}"))
    return lines


def against_events(model: Model, data: Data | None, path: Path | None) -> Sweep | None:
    if path is None:
        return None
    detector, detecting = model.graph[model.graph.output], model.graph.class_rule.detecting
    if not (isinstance(detector, Detector) and detecting):
        raise NtcError(f"{path}: events are for a model that detects them; add a `detector` to net.yaml")
    if data is None:
        raise NtcError(f"{path}: there is no recording of these events; pass --data")
    if model.shape.sampling is None:
        raise NtcError(f"{path}: its times are seconds, so state the model's rate, as in `input: {{sample_rate: 100}}`")
    period = float(model.shape.sampling.period)
    return sweep(detector, model.program, data, read_events(path, data, model.shape, detecting, period), period)
