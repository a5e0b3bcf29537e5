"""Reads sound files as blocks of raw samples: one file, or a folder of them with a subfolder for each class."""

import functools
import logging
import math
from fractions import Fraction
from pathlib import Path
from typing import cast

import numpy as np
import soundfile

from ntc import limits
from ntc.data import Data
from ntc.errors import NtcError, suggest
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.lengths import with_lengths
from ntc.frontend.file_types import file_type
from ntc.ir.arrays import Array, Floats
from ntc.ir.class_rule import class_index
from ntc.ir.formats import PCM_FULL_SCALE

SOUNDS = (".wav", ".wave", ".flac")
OTHER_SOUNDS = (".mp3", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff", ".wma")
PIECE_VALUES = 2**18  # read at once
FILTER_REACH = 10  # of `resample_poly`, in samples of the lower rate
OVERSHOOT = 2  # of full scale, to which a float file may go and still be sound

log = logging.getLogger("ntc")


class Sound:
    """One file, at the model's rate and in its units. It is indexed like [1, steps, inputs], and reads on demand."""

    def __init__(self, path: Path, shape: Shape) -> None:
        if (sampling := shape.sampling) is None:
            raise NtcError(f"{path}: this model has no sample rate; state it, as in `input: {{sample_rate: 16000}}`")
        if shape.format.full_scale and not shape.input_kind:
            raise NtcError(
                f"{path}: with a `full_scale`, state the input's `kind` in net.yaml: analog, or else integer or pcm "
                "if the sound is to be rounded to whole numbers"
            )
        if shape.input_kind == "analog" and not shape.format.full_scale:
            raise NtcError(
                f"{path}: the model's input is analog; state the value of the loudest possible sample in net.yaml, "
                "as in `data_format: {full_scale: 1}`"
            )
        try:
            info = soundfile.info(path)
        except soundfile.LibsndfileError as error:
            raise NtcError(
                f"{path}: this is {file_type(path)}, and cannot be read as sound ({error.error_string.strip('.')}); "
                "save it as a WAV file"
            ) from None
        if not sampling.rate <= info.samplerate <= limits.SAMPLE_RATE:
            raise NtcError(
                f"{path}: its sample rate is {info.samplerate:,} Hz, and the model's is {sampling.rate:,.10g} Hz; "
                f"record at that rate, or at a higher one up to {limits.SAMPLE_RATE:,} Hz, which ntc converts"
            )
        if not info.frames:
            raise NtcError(f"{path}: it holds no sound; record it again, or remove it")
        self._path, self._whole, self._file_frames = path, shape.input_kind != "analog", int(info.frames)
        self._width, self._scale = sampling.channels, shape.format.full_scale or PCM_FULL_SCALE
        self._channels = _channels(path, info.channels, sampling.channels, shape.format.channel)
        self._ratio = Fraction(sampling.rate).limit_denominator(100) / info.samplerate
        self._block = sampling.block
        frames = self._file_frames * self._ratio + shape.detects * shape.format.answer_within * sampling.rate
        self.shape = (1, math.ceil(frames / self._block), shape.inputs)
        self.dtype = np.dtype(np.int16 if self._whole and self._scale <= PCM_FULL_SCALE else np.float32)
        self._piece_steps = max(int(PIECE_VALUES * self._ratio) // shape.inputs, 1)
        self._piece = functools.lru_cache(1)(self._read_piece)
        self._warned = False

    def __len__(self) -> int:
        return 1

    def append_silence(self, steps: int) -> None:
        self.shape = (1, self.shape[1] + steps, self.shape[2])

    def __getitem__(self, index: tuple[slice | int, slice | int]) -> Array:
        samples, steps = index
        if isinstance(steps, int):
            return self._piece(steps // self._piece_steps)[samples, steps % self._piece_steps]
        start, stop, _ = steps.indices(self.shape[1])
        values = np.empty((1, stop - start, self.shape[2]), self.dtype)
        for first in range(start, stop, self._piece_steps):
            values[:, first - start :][:, : self._piece_steps] = self._steps(
                first, min(first + self._piece_steps, stop)
            )
        return values[samples]

    def _read_piece(self, number: int) -> Array:
        return self._steps(number * self._piece_steps, (number + 1) * self._piece_steps)

    def _steps(self, start: int, stop: int) -> Array:
        values, scale = self._resampled(start * self._block, stop * self._block), self._scale
        values = np.clip(np.rint(values * scale) if self._whole else values * scale, -scale, scale - self._whole)
        return values.astype(self.dtype).reshape(1, stop - start, -1)

    def _resampled(self, start: int, stop: int) -> Floats:
        """With enough of the neighbouring samples that a piece is exactly that part of the converted whole."""
        up, down = self._ratio.numerator, self._ratio.denominator
        if up == down:
            return self._frames(start, stop)
        from scipy.signal import resample_poly  # it takes half a second to import

        first, last = (start - FILTER_REACH - 1) // up, -(-(stop + FILTER_REACH + 1) // up)
        converted = resample_poly(self._frames(first * down, last * down), up, down)
        return np.asarray(converted[start - first * up : stop - first * up])

    def _frames(self, start: int, stop: int) -> Floats:
        """[frames, channels] with a full scale of 1, and silence before and after the file."""
        first, last = np.clip((start, stop), 0, self._file_frames).tolist()
        try:
            frames, _ = soundfile.read(self._path, start=first, stop=last, always_2d=True)
        except soundfile.LibsndfileError as error:
            raise NtcError(f"{self._path}: it is damaged ({error.error_string.strip('.')}); save it again") from None
        frames = frames[:, self._channels]
        if frames.shape[1] > self._width and np.ptp(frames, axis=1).any():
            raise NtcError(
                f"{self._path}: its {frames.shape[1]} channels differ, and the model takes one; save it as mono, or "
                "choose one in net.yaml, as in `data_format: {channel: 0}`"
            )
        if not (peak := abs(frames).max(initial=0)) <= OVERSHOOT:
            raise NtcError(f"{self._path}: a sample is {peak:g}, and full scale is 1; scale the sound to -1..1")
        if peak > 1 and not self._warned:
            log.warning(f"{self._path}: it passes full scale, and is clipped there as a converter would clip it")
            self._warned = True
        padded = np.zeros((stop - start, self._width))
        padded[first - start :][: len(frames)] = frames[:, : self._width]
        return padded


def _channels(path: Path, held: int, taken: int, chosen: int | None) -> slice:
    """A mono model gets all the channels unless one is chosen, and these must then be equal."""
    if held == taken or (taken == 1 and chosen is None):
        return slice(None)
    if chosen is None or chosen + taken > held:
        wanted = f"takes {taken}" if chosen is None else f"reads {taken} from channel {chosen} on"
        raise NtcError(f"{path}: it has the channels 0..{held - 1}, and the model {wanted}; see `data_format: channel`")
    return slice(chosen, chosen + taken)


def read_sounds(path: Path, shape: Shape, streamed: bool) -> Data:
    """If `streamed`, a single file is read piece by piece as it is played, and its inputs can only be indexed."""
    if not path.is_dir() and streamed:
        return Data(path, cast(Array, Sound(path, shape)), files=(path.name,))
    folder, files = (path, _sound_files(path)) if path.is_dir() else (path.parent, [path])
    labels = _labels(folder, files, shape)
    sounds = [Sound(file, shape) for file in files]
    lengths = np.array([sound.shape[1] for sound in sounds])
    if len(sounds) * lengths.max() * shape.inputs * sounds[0].dtype.itemsize > limits.DATA_BYTES:
        raise NtcError(
            f"{files[lengths.argmax()]}: with every sample as long as this, {path} is past the limit of "
            f"{limits.DATA_BYTES:,} bytes; give shorter files. `ntc run` takes a single file of any length"
        )
    inputs = np.zeros((len(sounds), lengths.max(), shape.inputs), sounds[0].dtype)
    for row, sound in zip(inputs, sounds, strict=True):
        row[: sound.shape[1]] = sound[0, :]
    data = Data(path, inputs, labels, files=tuple(file.relative_to(folder).as_posix() for file in files))
    return data if shape.learns else with_lengths(data, lengths)  # a learner takes one length, so it hears the silence


def _sound_files(folder: Path) -> list[Path]:
    found = sorted([*folder.glob("*"), *folder.glob("*/**/*")])  # `**` alone would not enter a linked folder
    # Such as the `._NAME.wav` that macOS leaves on other systems' drives.
    shown = [file for file in found if not any(part.startswith(".") for part in file.relative_to(folder).parts)]
    if others := [file for file in shown if file.suffix.lower() in OTHER_SOUNDS]:
        log.warning(f"{others[0]}: only WAV and FLAC are read; files like this that are left out: {len(others):,}")
    if not (files := [file for file in shown if file.suffix.lower() in SOUNDS and file.is_file()]):
        raise NtcError(
            f"{folder}: this folder holds no WAV files; name a data file, or a folder with one for each class"
        )
    for file in (file for file in files if folder not in file.parents[:2]):
        raise NtcError(f"{file}: it lies below the folders of the classes; move it up, or name a folder nearer to it")
    return files


def _labels(folder: Path, files: list[Path], shape: Shape) -> Array | None:
    loose = [file for file in files if file.parent == folder]
    if len(loose) == len(files):
        return None
    if loose:
        raise NtcError(f"{loose[0]}: it lies beside the folders of the classes; move it into one, or away")
    classes = shape.classes or shape.output_classes
    labels = [class_index(file.parent.name, shape.class_names, classes) for file in files]
    if None in labels:
        unknown = files[labels.index(None)].parent
        remedy = f"name it by a number, 0..{classes - 1}, or list the names in net.yaml: `class: {{names: [...]}}`"
        remedy = suggest(unknown.name, shape.class_names) if shape.class_names else remedy
        raise NtcError(f"{unknown}: this folder names no class; {remedy}")
    return np.array(labels)
