"""Arm's CMSIS-DSP: its sources, fetched on first use, and a model of its rounding."""

import hashlib
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ntc.ir.arrays import OUT, Array, Ints, Signals, State
from ntc.ir.formats import Format
from ntc.ir.program import IntLayer, Program
from ntc.ops.fixed import round_shift
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.pool import IntPool
from ntc.ops.synapses.model import IntSynapses
from ntc_hil.zig import cache_folder

VERSION = "1.10.3"
SHA256 = "307d32298faa7c58db912851027fce35f886fec7eb1a27c4b309ce1a97f47519"
FOLDERS = ("Include", "PrivateInclude", "Source", "Source/MatrixFunctions")
SPIKE_GAIN = 4  # a spike is 2^4: q7 then resolves sums of weights to 8, and saturates at 1,024


def include_folders() -> list[Path]:
    root = cache_folder() / "benchmarks" / f"cmsisdsp-{VERSION}-whole"
    if not root.exists():
        root.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            _fetch(Path(scratch), f"cmsisdsp-{VERSION}").rename(root)
    return [root / folder for folder in FOLDERS]


def _fetch(folder: Path, name: str) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "cmsisdsp", "--dest", str(folder)]
    # pip prepares the package's metadata. It installs build tools for that only if those at hand do not serve.
    for isolation in (["--no-build-isolation"], []):
        done = subprocess.run([*pip, *isolation, f"cmsisdsp=={VERSION}"], capture_output=True, text=True)
        if not done.returncode:
            break
    else:
        raise SystemExit(f"pip could not fetch cmsisdsp; leave it out with --contenders\n{done.stderr}")
    archive = folder / f"{name}.tar.gz"
    if hashlib.sha256(archive.read_bytes()).hexdigest() != SHA256:
        raise SystemExit(f"{archive.name} has another checksum than the release that this benchmark was written for")
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name.startswith(tuple(f"{name}/{part}/" for part in FOLDERS)) and (
                file := tar.extractfile(member)
            ):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(file.read())
    return folder / name


def gain(signal: Format, bits: int) -> int:
    """A vector holds each code times 2^gain, rounded down."""
    return min(bits - 1 - max(signal.high, -signal.low).bit_length(), SPIKE_GAIN + (bits - 8) // 2)


def to_vector(codes: Array, signal: Format, bits: int) -> Ints:
    up = gain(signal, bits)
    return np.asarray(codes << up if up >= 0 else codes >> -up)


@dataclass(frozen=True, eq=False)
class _Synapses(IntSynapses):
    """The kernel drops the low bits of each sum, and saturates it to the width of a weight."""

    def current(self, codes: Array) -> Ints:
        unscaled = replace(IntSynapses(**_fields(self)), scales=np.ones_like(self.scales), shift=0)
        fraction = self.bits - 1
        sums = unscaled.current(to_vector(codes, self.source_format, self.bits)) >> fraction
        sums = np.clip(sums, -(1 << fraction), (1 << fraction) - 1) << fraction - gain(self.source_format, self.bits)
        return round_shift(sums * self.scales, self.shift)


@dataclass(frozen=True, eq=False)
class _Pool(IntPool):
    """It reads its source's vector, which may have lost bits."""

    lost: int = 0

    def step(self, state: State, signals: Signals) -> State:
        kept = signals[self.source] >> self.lost << self.lost
        return {**state, OUT: super().step(state, {self.source: kept})[OUT]}


def as_cmsis_computes(program: Program, bits: int) -> Program:
    def converted(layer: IntLayer) -> IntLayer:
        if isinstance(layer, IntPool):
            return _Pool(**_fields(layer), lost=max(-gain(program[layer.source].format, bits), 0))
        if isinstance(layer, IntNeurons):
            synapses = tuple(_Synapses(**_fields(group)) for group in layer.synapses)
            return replace(layer, synapses=synapses)
        return layer

    return replace(program, layers=tuple(map(converted, program.layers)))


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}
