"""Makes up continuous sound from single words, and says what the network should answer at each step."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import soundfile
from network import HOP, RATE
from numpy.typing import NDArray
from scipy.signal import lfilter, resample_poly

Sound = NDArray[np.float32]
SOUNDS = (".wav", ".wave", ".flac")
COUNT = 1 / 32768
LONGEST_SECONDS = 2.5
TRIM_DB = 35  # a word ends where it stays this far below its loudest step
ANSWER = (2, 9)  # the steps after a word's end in which its class is wanted
TOLERATED = 16  # until this step after its end, its class is no mistake


@dataclass(frozen=True)
class Word:
    label: int
    sound: Sound


@dataclass(frozen=True)
class Stream:
    sound: Sound
    allowed: NDArray[np.bool_]  # [steps, classes]: the right answers. The last class is the background.
    events: list[tuple[float, float, int]]  # start and end in seconds, and class


def read_words(folder: Path) -> tuple[list[str], list[Word]]:
    """The classes' names, with numbers in their order, and the words without the silence around them."""
    files = _sound_files(folder)
    classes = [file.stem.split("_")[0] if file.parent == folder else file.parent.name for file in files]
    names = sorted(set(classes), key=lambda name: name.zfill(9) if name.isdigit() else name)
    if not files or min(map(classes.count, names)) < 2 or "background" in map(str.lower, names):
        raise SystemExit(
            f"{folder}: give it a subfolder for each word, none named `background`, with several WAV files"
        )
    words = []
    for name, file in zip(classes, files, strict=True):
        if len(sound := read_sound(file)) < HOP or len(sound := _trimmed(sound)) > LONGEST_SECONDS * RATE:
            raise SystemExit(f"{file}: it must hold one word, of at most {LONGEST_SECONDS} s; cut or remove it")
        if not np.ptp(sound):
            raise SystemExit(f"{file}: it is silent; record it again, or remove it")
        words.append(Word(names.index(name), sound))
    return names, words


def _sound_files(folder: Path) -> list[Path]:
    found = sorted([*folder.glob("*"), *folder.glob("*/**/*")])  # `**` alone would not enter a linked folder
    shown = [file for file in found if not any(part.startswith(".") for part in file.relative_to(folder).parts)]
    files = [file for file in shown if file.suffix.lower() in SOUNDS]
    for file in (file for file in files if folder not in file.parents[:2]):
        raise SystemExit(f"{file}: it lies below the folders of the words; move it up into the folder of its word")
    if others := [file for file in shown if file.suffix.lower() not in SOUNDS and file.is_file()]:
        print(f"Only WAV and FLAC are read. Files left out: {len(others):,}, such as {others[0]}")
    return files


def read_sound(file: Path) -> Sound:
    """The loudest channel, as a recorder with one microphone may leave either one empty."""
    try:
        frames, rate = soundfile.read(file, always_2d=True)
    except soundfile.LibsndfileError as error:
        raise SystemExit(f"{file}: this is no sound file ({error.error_string}); save it as WAV") from None
    if rate < RATE:
        raise SystemExit(f"{file}: its sample rate is {rate} Hz; record at {RATE} Hz or more")
    loudest = frames[:, np.square(frames).sum(axis=0).argmax()]
    return np.asarray(resample_poly(loudest, *Fraction(RATE, rate).as_integer_ratio()), np.float32)


def _trimmed(sound: Sound) -> Sound:
    power = sound[: len(sound) // HOP * HOP].reshape(-1, HOP).var(axis=1)
    loud = np.flatnonzero(power >= max(power.max() * 10 ** (-TRIM_DB / 10), min(3 * power.min(), power.max() / 30)))
    return sound[max(loud[0] - 3, 0) * HOP : (loud[-1] + 2) * HOP]


def stream(words: list[Word], classes: int, steps: int, random: np.random.Generator, vary: bool) -> Stream:
    """Takes words from the end of the list while they fit. With `vary`, each has another level and speed."""
    sound, allowed, events = _noise(steps * HOP, random, vary), np.zeros((steps, classes + 1), bool), []
    allowed[:, -1] = True
    start = int(random.uniform(0, 0.6) * RATE)
    while words and start + len(words[-1].sound) < len(sound) - TOLERATED * HOP:
        word = words.pop()
        speed, gain_db = (random.uniform(0.88, 1.12), random.uniform(-12, 8)) if vary else (1, 0)
        times = np.arange(0, len(word.sound), speed)[: len(sound) - start]
        end = start + len(times)
        sound[start:end] += np.interp(times, np.arange(len(word.sound)), word.sound) * 10 ** (gain_db / 20)
        allowed[start // HOP + 3 : end // HOP + TOLERATED, word.label] = True
        allowed[end // HOP + ANSWER[0] : end // HOP + ANSWER[1], -1] = False
        events.append((start / RATE, end / RATE, word.label))
        gap = random.uniform(0.25, 1) if not vary or random.random() < 0.3 else random.uniform(0.25, 0.5)
        start = end + int((gap + 2 * (vary and random.random() < 0.03)) * RATE)
    return Stream(np.clip(sound, -1, 1 - COUNT), allowed, events)


def _noise(samples: int, random: np.random.Generator, vary: bool) -> Sound:
    """White at 10 counts. With `vary`, of any colour and level, with a click or a burst, and perhaps ending."""
    noise = random.standard_normal(samples, np.float32)
    if not vary:
        return np.asarray(noise * (10 * COUNT))
    if random.random() < 0.4:
        noise = lfilter([1], [1, -random.uniform(0, 0.95)], noise).astype(np.float32)
    noise *= COUNT * 10 ** random.uniform(0.3, 1.6) / noise.std()
    if random.random() < 0.3:
        start = random.integers(samples)
        noise[start : start + int(10 ** random.uniform(1, 3.2))] *= 10 ** random.uniform(0, 1.5)
    if random.random() < 0.15:
        noise[random.integers(samples) :] = 0
    return noise
