"""`NAME_selftest`: made-up inputs, and the checksums that the integer model gives for them."""

import zlib
from dataclasses import dataclass

import numpy as np

from ntc.build.project import selftest_path
from ntc.codegen.context import Context
from ntc.codegen.inputs import input_array, pack_inputs
from ntc.codegen.render import Files, render
from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import OUT, Array, Floats
from ntc.ir.program import IntLayer, Program

FRAME_BYTES = 1024  # of flash for the inputs, unless the fewest take more
FEWEST_FRAMES, ROUND = 7, 32  # a round is the steps that play each frame at least once
DENSITIES = (0.2, 1, 0.04, 0.5)
CHANGED = 0.05  # the share of inputs in which a frame differs from the one before, so that kept sums are updated
LABEL_STEPS = 8
MOST_STEPS, MOST_WORDS = 512, 2**20  # the second is of state, over all steps


@dataclass(frozen=True, eq=False)
class Selftest:
    frames: Array  # input arrays, played in turn and then again
    steps: int
    label_steps: int  # it is taught the next class after each so many
    silent: tuple[str, ...]  # the layers whose output stayed 0
    parameters_crc: int
    run_crc: int


def selftest_file(context: Context) -> Files:
    return {selftest_path(context): render("library/selftest.c", context, test=plan(context))}


def plan(context: Context) -> Selftest:
    """It runs until a round after every layer has put out something."""
    program, parameters_crc = context.program, 0
    for constants in context.parameters.values():
        for constant in constants.values():
            parameters_crc = _crc(parameters_crc, np.ravel(constant.values), max(constant.values.itemsize, 4))

    frames, engine = _frames(program.input), IntEngine(program)
    engine.reset()
    silent, step, crc = [layer.name for layer in program.layers[1:]], 0, 0
    while True:
        is_last = not silent
        for _ in range(ROUND):
            crc = _step(engine, program, frames[step % len(frames)], step, crc)
            silent = [name for name in silent if not engine.state()[name][OUT].any()]
            step += 1
        if is_last or step >= min(MOST_STEPS, MOST_WORDS // program.state_words):
            break
    if program.learners:
        crc = _crc(crc, np.frombuffer(engine.save(), np.uint8))
    return Selftest(pack_inputs(program.input, frames), step, LABEL_STEPS, tuple(silent), parameters_crc, crc)


def _step(engine: IntEngine, program: Program, frame: Floats, step: int, crc: int) -> int:
    """The twin of the loop's body in selftest.c.j2."""
    engine.step(frame[None])
    crc = _crc(crc, engine.state()[program.output][OUT])
    if program.classes and (step + 1) % LABEL_STEPS == 0:
        engine.learn(step // LABEL_STEPS % program.classes)
    return _crc(crc, engine.words())


def _crc(crc: int, values: Array, value_bytes: int = 4) -> int:
    return zlib.crc32(values.astype(f"<u{value_bytes}").tobytes(), crc)


def _frames(source: IntLayer) -> Floats:
    """In the model's units: pairs that differ little, at several densities; then the extremes, and rest."""
    dtype, length = input_array(source)
    count = min(max(FRAME_BYTES // (dtype.itemsize * length), FEWEST_FRAMES), ROUND)
    random, (low, high) = np.random.default_rng(0), np.broadcast_to(source.format.ends, (2, source.size))
    rest = np.clip(0, low, high)

    def drawn(density: float) -> Array:
        values = high if source.format.kind == "binary" and density < 1 else random.integers(low, high, endpoint=True)
        return np.asarray(np.where(random.random(source.size) < density, values, rest))

    frames = []
    for pair in range(count // 2):
        first = drawn(density := DENSITIES[pair % len(DENSITIES)])
        frames += [first, np.where(random.random(source.size) < CHANGED, drawn(density), first)]
    corners = np.where(random.random(source.size) < 1 / 2, high, low)
    return source.format.decode(np.array([*frames[: count - 3], high, corners, rest]))
