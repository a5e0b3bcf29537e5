"""Reads a data file for a model, and holds its samples' lengths against what net.yaml states."""

from pathlib import Path
from typing import cast

from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.data.file import read_data
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.lengths import with_latency
from ntc.frontend.data.sound import Sound
from ntc.frontend.schema import NetSpec


def step_range(limits: tuple[int, int]) -> str:
    return f"{limits[0]:,} steps" if limits[0] == limits[1] else f"{limits[0]:,} to {limits[1]:,} steps"


def read_samples(path: Path, shape: Shape, spec: NetSpec, streamed: bool = False) -> Data:
    data = read_data(path, shape, streamed)
    shortest, longest = int(data.steps.min()), int(data.steps.max())
    if spec.sample_steps and not spec.sample_steps[0] <= shortest <= longest <= spec.sample_steps[1]:
        steps = shortest if shortest < spec.sample_steps[0] else longest
        raise NtcError(
            f"{data.path}: {'its' if shortest == longest else 'some'} samples have {steps:,} steps, and net.yaml's "
            f"`sample_steps` says that the model holds only for samples of {step_range(spec.sample_steps)}; "
            "cut the data, or capture at this length"
        )
    if shortest + spec.latency <= spec.class_rule.skip:
        raise NtcError(
            f"{data.path}: sample {data.steps.argmin()} has {shortest:,} steps, and net.yaml's `class` skips the "
            f"first {spec.class_rule.skip:,}; give longer samples, or lower `skip`"
        )
    if data.targets is not None and data.targets.ndim == 3 and spec.class_rule.skip < spec.latency:
        raise NtcError(
            f"{data.path}: under net.yaml's `latency`, the first {spec.latency:,} outputs have no target; "
            f"add `skip: {spec.latency}` to `class`"
        )
    if isinstance(sound := cast(object, data.inputs), Sound):  # which is not in memory
        sound.append_silence(spec.latency)
        return data
    return with_latency(data, spec.latency)
