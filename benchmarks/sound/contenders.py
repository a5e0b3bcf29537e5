"""Log-mel front ends on the virtual M4. Each gives its levels in dB, and the cycles of each frame."""

from dataclasses import dataclass
from typing import Any

import librosa
import numpy as np
from compiled import model_of
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal
from speed import cmsis
from speed.builds import build

from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.ir.arrays import Array, Floats
from ntc.ir.formats import PCM_FULL_SCALE
from ntc.targets import load_target
from ntc_hil.virtual.machine import Machine

CORE = "cortex-m4"
CMSIS_FUNCTIONS = {
    "TransformFunctions": "mfcc mfcc_init rfft rfft_init cfft cfft_init cfft_radix4",
    "BasicMathFunctions": "scale mult dot_prod offset shift abs",
    "ComplexMathFunctions": "cmplx_mag",
    "FastMathFunctions": "vlog sqrt divide",
    "StatisticsFunctions": "absmax",
    "MatrixFunctions": "mat_vec_mult",
}
CMSIS_SHARED = (
    "CommonTables/arm_common_tables.c",
    "CommonTables/arm_const_structs.c",
    "TransformFunctions/arm_bitreversal.c",
    "TransformFunctions/arm_bitreversal2.c",
)
LOG_FRACTION_BITS = {15: 7, 31: 23}  # of CMSIS-DSP's outputs


@dataclass(frozen=True)
class Task:
    rate: int
    frame: int
    hop: int
    bands: int

    def padded(self, sound: Array) -> Array:
        return np.pad(sound, (self.frame - self.hop, 0))

    def reference(self, sound: Array, power: int) -> Floats:
        """librosa's levels, [frames, bands], of the bins' squares or of their magnitudes."""
        keys = {"sr": self.rate, "n_fft": self.frame, "hop_length": self.hop, "n_mels": self.bands, "power": power}
        bands = librosa.feature.melspectrogram(y=self.padded(sound) / PCM_FULL_SCALE, center=False, **keys)
        return np.asarray((librosa.power_to_db if power == 2 else librosa.amplitude_to_db)(bands, top_db=None).T)


def _play(
    machine: Machine, call: tuple[str | int, ...], inputs: Array, like: Array, at: int
) -> tuple[Array, list[int]]:
    """`like` has the type and the size of one output, and `at` is room for an input and an output."""
    function, *state = call
    target, outputs, cycles = at + inputs[0].nbytes, [], []
    for values in inputs:
        machine.write(at, values.tobytes())
        cycles.append(machine.call(str(function), *map(int, state), at, target))
        outputs.append(np.frombuffer(machine.read(target, like.nbytes), like.dtype))
    return np.array(outputs), cycles


class Ntc:
    """A whole step: it also keeps the frame, and a second layer copies the outputs."""

    power = 2

    def __init__(self, task: Task, coefficients: int | None = None) -> None:
        keys = {"frame": task.frame, "hop": task.hop, "bands": task.bands, "coefficients": coefficients}
        copy = {"name": "copy", "type": "delay", "steps": 0}
        program = model_of(
            input={"sample_rate": task.rate}, encoder={"type": "spectrum", **keys}, layers=[copy]
        ).program
        context = Context.of(program, load_target(CORE))
        self._task, self._output = task, program["copy"]
        self._machine = Machine(CORE, firmware.link(context, render_library(context)))
        self._room = self._machine.allocate(8 * task.frame)

    def __call__(self, sound: Array) -> tuple[Floats, list[int]]:
        state, form = self._machine.symbols["ntc_state"].address, self._output.format
        self._machine.call("net_init", state)
        blocks, like = sound.reshape(-1, self._task.hop).astype(np.int16), np.zeros(self._output.size, form.dtype)
        codes, cycles = _play(self._machine, ("net_step", state), blocks, like, self._room)
        return form.decode(codes), cycles


class Cmsis:
    """`arm_mfcc_q15` or `_q31` alone, on a frame that is ready in its format. Without `coefficients` its DCT is the
    identity, which shows its levels. Each band's weights fill their format, and their scale is put back in float."""

    power = 1

    def __init__(self, task: Task, q: int, flags: str, coefficients: int | None = None) -> None:
        def fixed(values: Array) -> Array:
            return np.asarray(np.minimum(np.rint(values * 2.0**q), 2**q - 1), f"int{q + 1}")

        weights = librosa.filters.mel(sr=task.rate, n_fft=task.frame, n_mels=task.bands, dtype=np.float64)
        self._task, self._q, self._heights = task, q, weights.max(axis=1)
        used, identity = weights > 0, np.eye(task.bands)
        cosines = identity if coefficients is None else fft.dct(identity, norm="ortho", axis=0)[: coefficients or 1]
        self._like = np.zeros(task.bands if coefficients is None else coefficients, f"int{q + 1}")
        arrays = {
            "cosines": fixed(cosines),
            "first": used.argmax(axis=1).astype(np.uint32),
            "lengths": used.sum(axis=1).astype(np.uint32),
            "weights": fixed((weights / self._heights[:, None])[used]),
            "window": fixed(signal.get_window("hann", task.frame)),
        }
        sources = [f"{folder}/arm_{name}_q{q}.c" for folder, names in CMSIS_FUNCTIONS.items() for name in names.split()]
        if q == 15:
            sources += ["FastMathFunctions/arm_vlog_q31.c", "FastMathFunctions/arm_sqrt_q31.c"]
            sources += [f"BasicMathFunctions/arm_{name}_q31.c" for name in ("scale", "offset", "shift")]
        options = [*flags.split(), "-fdata-sections", *(f"-I{folder}" for folder in cmsis.include_folders())]
        context: dict[str, Any] = {"arrays": arrays, "q": q, "frame": task.frame, "outputs": len(self._like)}
        self._machine = Machine(CORE, build("mfcc.c.j2", CORE, options, sources=[*CMSIS_SHARED, *sources], **context))
        self._machine.call("peer_start_up")
        self._room = self._machine.allocate(8 * task.frame)

    def __call__(self, sound: Array) -> tuple[Floats, list[int]]:
        task = self._task
        frames = sliding_window_view(task.padded(sound), task.frame)[:: task.hop].astype(self._like.dtype)
        codes, cycles = _play(self._machine, ("peer_step",), frames << self._q - 15, self._like, self._room)
        nepers = codes / 2 ** LOG_FRACTION_BITS[self._q] + np.log(self._heights[: len(self._like)])
        return nepers * 20 / np.log(10), cycles
