"""python benchmarks/sound [WAV ...]: the log-mel encoder's error against librosa, and its cycles against CMSIS-DSP."""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy import signal
from scipy.io import wavfile

sys.path.insert(0, str(Path(__file__).parents[1]))

from compiled import print_head, print_row

from ntc.ir.arrays import Array
from ntc.ir.formats import PCM_FULL_SCALE
from sound.contenders import Cmsis, Ntc, Task

TASKS = Task(8000, 256, 160, 24), Task(16000, 512, 320, 40)
PEAKS_DB = 0, -20, -40, -60
WITHIN_DB = 50  # of a frame's loudest band
FLOOR_DB = -100  # librosa's. CMSIS-DSP has another, so silence is left out.
FRAMES, COEFFICIENTS = 12, 13
FLAGS = "-DARM_MATH_LOOPUNROLL", "", "-DARM_MATH_LOOPUNROLL -O3", "-DARM_MATH_LOOPUNROLL -fno-unroll-loops"


def waves(task: Task, recordings: list[Path]) -> list[Array]:
    """Noise comes first. Each has whole blocks, and a peak of 1."""
    t, random = np.arange(FRAMES * task.hop), np.random.default_rng(1)
    noise = random.normal(size=len(t))
    made = [noise, np.cumsum(noise), signal.chirp(t, 0.005, len(t), 0.495), signal.square(0.09 * t), 1.0 * (t == 500)]
    made += [np.sin(2 * np.pi * share * t + 1) for share in (1 / 8, *np.geomspace(0.006, 0.49, 12))]
    for rate, samples in map(wavfile.read, recordings):
        made.append(signal.resample_poly(samples.astype(float), task.rate, rate))
    return [wave[: len(wave) // task.hop * task.hop] / abs(wave).max() for wave in made]


def at_peak(wave: Array, decibels: float) -> Array:
    return np.asarray(np.rint(wave * (PCM_FULL_SCALE - 1) * 10 ** (decibels / 20)))


def errors(task: Task, contender: Ntc | Cmsis, sounds: list[Array]) -> str:
    """The largest, and the share above 0.5 dB."""
    found = []
    for sound in sounds:
        wanted = task.reference(sound, contender.power)
        heard = (wanted >= wanted.max(axis=1, keepdims=True) - WITHIN_DB) & (wanted > FLOOR_DB)
        found.append(abs(contender(sound)[0] - wanted)[heard])
    every = np.concatenate(found)
    return f"{every.max():.2f} ({(every > 0.5).mean():.1%})"


def compare(task: Task, shapes: list[Array]) -> None:
    def cycles(contender: Ntc | Cmsis) -> int:
        return round(float(np.mean(contender(at_peak(shapes[0], -20))[1])))

    print(f"\n{task}")
    print_head("", "Cycles", f"With {COEFFICIENTS} coefficients", *(f"Error at {peak} dB" for peak in PEAKS_DB))
    rows: dict[str, tuple[Ntc | Cmsis, list[str]]] = {}
    rows["ntc"] = (ours := Ntc(task)), [f"{cycles(ours):,}", f"{cycles(Ntc(task, COEFFICIENTS)):,}"]
    for q in (15, 31):
        counts = [[cycles(Cmsis(task, q, flags, outputs)) for flags in FLAGS] for outputs in (0, COEFFICIENTS)]
        rows[f"`arm_mfcc_q{q}`"] = Cmsis(task, q, FLAGS[0]), [f"{min(c[:2]):,} ({min(c):,})" for c in counts]
    for name, (contender, cells) in rows.items():
        by_peak = [errors(task, contender, [at_peak(wave, peak) for wave in shapes]) for peak in PEAKS_DB]
        print_row(name, *cells, *by_peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, help="mono WAV files, to add to the made-up sounds")
    recordings = parser.parse_args().recordings
    for task in TASKS:
        compare(task, waves(task, recordings))


if __name__ == "__main__":
    main()
