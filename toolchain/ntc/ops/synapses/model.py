"""Synapses in float and in integers, and the quantisation between them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import Array, Floats, Ints, Signals
from ntc.ir.formats import Format
from ntc.ir.traffic import Traffic
from ntc.ops.fixed import INT32_MAX, round_shift
from ntc.ops.interval import Interval
from ntc.ops.synapses.grids import TOLERANCE, Grid, find_grid
from ntc.ops.window import Window

WHOLE_SCALE_MIN = 8  # from here up, rounding a scale up wastes at most an eighth of the weights' range
WHOLE_PEAK_MIN = 64  # state steps in a typical row's largest weight, so that whole scales cost it a bit at most
FINE_SHIFT = 27  # fractional bits that fit 32 bits where every scale is below that
WIDE_SHIFT = 14  # and where the source's codes pass SMALL_CODE, which keeps every scale below 2^16
SMALL_CODE = 255
GRID_SHIFTS = (FINE_SHIFT, 20, WIDE_SHIFT, 7)  # for a grid's scale; the first that keeps it under 2^30
OUTLIER_RATIO = 1024  # to its row's median weight, which 16 bits then hold to no better than a part in 64
NARROW_OUTLIER_RATIOS = {4: 14, 8: 32}  # to its row's third largest weight, which then gets the code 0, or 4 at most
NARROW_ROW_MIN = 8  # weights, of which two can be called outliers


def _weigh(weights: Array, values: Array, window: Window | None, repeats: int) -> Array:
    """From values [batch, sources] to sums [batch, targets]."""
    if window:
        return window.convolve(weights, values, shared=repeats == window.positions)
    weighed: Array = values @ weights.T if weights.ndim == 2 else values * weights
    return weighed


def _extremes(weights: Array, repeats: int, low: float, high: float) -> tuple[Array, Array]:
    """Each neuron's least and greatest sum. As low <= 0 <= high, they bound every partial sum too."""
    rows = weights.reshape(len(weights), -1)
    positive, negative = (np.repeat(part(rows, 0).sum(axis=1), repeats) for part in (np.maximum, np.minimum))
    return positive * low + negative * high, positive * high + negative * low


@dataclass(frozen=True, eq=False)
class Synapses:
    """current = weights @ source. Weights are [targets, sources], or [targets] for one-to-one synapses.

    With a window it is a convolution: a row is a filter, which the targets of one channel share, or each has its own.
    """

    source: str
    weights: Floats
    window: Window | None = None
    repeats: int = 1  # neighbouring targets that share each row

    def simplified(self) -> "Synapses":
        """A diagonal matrix becomes one-to-one synapses."""
        weights = self.weights
        square = not self.window and weights.ndim == 2 and weights.shape[0] == weights.shape[1] > 1
        if square and np.count_nonzero(weights) == np.count_nonzero(weights.diagonal()):
            return replace(self, weights=weights.diagonal().copy())
        return self

    @property
    def size(self) -> int:
        return len(self.weights) * self.repeats

    @property
    def fan_in(self) -> int:
        return int(self.weights.shape[1]) if self.weights.ndim == 2 else 1

    @property
    def values_read(self) -> int:
        """In one step, by one target of each position and group."""
        window = self.window
        return max(window.positions * window.taps, window.plane) * window.channels if window else self.weights.shape[-1]

    def grid(self, bits: int) -> Grid | None:
        """The one that the weights lie on, if this width keeps it."""
        grid = self._grid if bits < 32 and self.fan_in > 1 else None
        return grid if grid and grid.suits(bits) else None

    @cached_property
    def _grid(self) -> Grid | None:
        return find_grid(self.weights)

    def __abs__(self) -> "Synapses":
        return replace(self, weights=abs(self.weights))

    def current(self, values: Array) -> Floats:
        return _weigh(self.weights, values, self.window, self.repeats)

    def unshared(self) -> "Synapses":
        """With a row for each target."""
        if self.size * self.fan_in > limits.WEIGHTS:
            raise NtcError(
                f"the input gain varies within a channel, so the convolution from {self.source!r} needs a filter for "
                f"each neuron: more than {limits.WEIGHTS:,} weights. Share its time constants within each channel"
            )
        return replace(self, weights=np.repeat(self.weights, self.repeats, axis=0), repeats=1)

    def scaled(self, gain: Floats) -> "Synapses":
        by_row = gain.reshape(-1, self.repeats)
        if (by_row != by_row[:, :1]).any():
            return self.unshared().scaled(gain)
        return replace(self, weights=(self.weights.T * by_row[:, 0]).T)

    def extremes(self, source: Format) -> tuple[Floats, Floats]:
        return _extremes(self.weights, self.repeats, source.low * float(source.step), source.high * float(source.step))

    def quantise(self, source: Format, state_step: float, bits: int, short_state: bool = False) -> "IntSynapses":
        """Needs the extremes of the current to be under 2^31 state steps, which keeps all of it in 64 bits.

        The weights get more bits where an outlier would take them from the rest of its row.
        """
        if exact := self._on_grid(source, state_step, bits):
            return exact
        if bits in NARROW_OUTLIER_RATIOS and self._outlier_ratio > NARROW_OUTLIER_RATIOS[bits]:
            return self.quantise(source, state_step, 2 * bits, short_state)
        # With whole scales a convolution's events can be added straight into 16-bit membranes.
        whole = short_state and bits <= 8 and self.window is not None and source.kind != "analog"
        rounded = self._rounded(source, state_step, bits, whole)
        if bits == 16 and self._rows_with_outliers.any():
            kept = rounded.as_reals(state_step).weights
            if len(kept) != len(self.weights) or (kept != self.weights)[self._rows_with_outliers].any():
                return self._rounded(source, state_step, 32)
        return rounded

    def _on_grid(self, source: Format, state_step: float, bits: int) -> "IntSynapses | None":
        """With the grid's own codes, unless the rows' units differ by more than scales with one shift can hold."""
        if not (grid := self.grid(bits)):
            return None
        units, shift = grid.units * (float(source.step) / state_step), 0
        if not _whole(units, TOLERANCE):
            shift = next((shift for shift in GRID_SHIFTS if units.max() * 2**shift < 2**30), 0)
        if not _whole(units * 2**shift, 2.0**-bits / 2):
            return None
        scales = np.repeat(np.maximum(np.rint(units * 2**shift), 1).astype(np.int64), self.repeats)
        return IntSynapses(self.source, source, grid.codes, bits, scales, shift, self.window, self.repeats)

    @cached_property
    def _rows_with_outliers(self) -> Array:
        """A few weights stand far above the row's median, yet not so far that the rest is only a float's noise."""
        rows = np.sort(abs(self.weights).reshape(len(self.weights), -1), axis=1)
        counts, peaks = np.count_nonzero(rows, axis=1), rows[:, -1]
        medians = rows[np.arange(len(rows)), -1 - counts // 2]
        few = (32 * rows > peaks[:, None]).sum(axis=1) <= np.maximum(counts // 8, 2)
        return np.asarray(few & (peaks > OUTLIER_RATIO * medians) & (peaks < 2**24 * medians))

    @cached_property
    def _outlier_ratio(self) -> float:
        """The most by which a row's largest weight exceeds its third largest, unless that is a float's noise."""
        if self.fan_in < NARROW_ROW_MIN:
            return 1
        rows = abs(self.weights[np.count_nonzero(self.weights, axis=1) >= NARROW_ROW_MIN])
        ratios = rows.max(axis=1) / np.partition(rows, -3, axis=1)[:, -3]
        return float(ratios[ratios < 2**24].max(initial=1))

    def _rounded(self, source: Format, state_step: float, bits: int, prefer_whole: bool = False) -> "IntSynapses":
        largest = 2 ** (bits - 1) - 1
        ideal = self.weights.reshape(len(self.weights), -1) * (float(source.step) / state_step)
        peaks = abs(ideal).max(axis=1)
        shift = _shift(ideal, peaks / largest, source.peak)
        if prefer_whole and peaks.any() and np.median(peaks[peaks > 0]) >= WHOLE_PEAK_MIN:
            shift = 0
        ideal, peaks = ideal * 2.0**shift, peaks * 2.0**shift

        # Exact ties survive: weights on a grid keep it, and a peak such as 1.0 stays what it is.
        scales = np.where(np.frexp(peaks)[0] == 0.5, 2 * peaks / (largest + 1), np.ceil(peaks / largest))
        grids = _grids(ideal)
        scales = np.where((grids * largest >= peaks) & (grids <= INT32_MAX), grids, scales)
        scales = np.maximum(scales, 1).astype(np.int64)
        weights = np.rint(ideal / scales[:, None]).astype(np.int64).reshape(self.weights.shape)
        return IntSynapses(
            self.source, source, weights, bits, np.repeat(scales, self.repeats), shift, self.window, self.repeats
        )


@dataclass(frozen=True, eq=False)
class Folding:
    """What folding linear nodes into one sum hides of the framework's roundings. All values are magnitudes."""

    biases: Floats  # [targets, nodes]: the bias of each node, as it reaches the sum
    weights: tuple[Synapses, ...] = ()  # folded without cancellation; needed only with `roundings`
    roundings: int = 0  # on the longest path; 0 if each weight is that of one node


@dataclass(frozen=True, eq=False)
class SynapticSum:
    synapses: tuple[Synapses, ...]
    bias: Floats
    folding: Folding | None = None  # None if the weights and the bias are the framework's own

    def value(self, signals: Signals) -> Floats:
        return sum((group.current(signals[group.source]) for group in self.synapses), self.bias)


def _shift(ideal: Floats, scales: Floats, largest_code: int) -> int:
    """0 where whole scales serve, for they save a 64-bit multiply. Few values, so that networks share their C."""
    if (ideal == np.rint(ideal)).all() and (_grids(ideal) >= scales).all():
        return 0
    if scales.max() < WHOLE_SCALE_MIN:
        return FINE_SHIFT
    # A small scale errs by half a state step per code, which tells only where codes are large.
    return WIDE_SHIFT if largest_code > SMALL_CODE and scales[scales > 0].min() < WHOLE_SCALE_MIN else 0


def _whole(values: Floats, relative_error: float) -> bool:
    return bool((abs(values - np.rint(values)) <= relative_error * values).all())


def _grids(rows: Floats) -> Floats:
    """The greatest common divisor of each row that holds only whole numbers, else 0."""
    whole = (rows == np.rint(rows)).all(axis=1)
    grids = np.zeros(len(rows))
    grids[whole] = np.gcd.reduce(abs(rows[whole]).astype(np.int64), axis=1)
    return grids


@dataclass(frozen=True, eq=False)
class IntSynapses:
    """current = round((weights @ source) * scale / 2^shift), with an exact sum and one scale per neuron."""

    source: str
    source_format: Format
    weights: Ints
    bits: int
    scales: Ints
    shift: int
    window: Window | None = None
    repeats: int = 1
    # For the back end to choose kernels by.
    traffic: Callable[[], Traffic] | None = field(default=None, compare=False)  # of the source
    alone_on_input: bool = field(default=False, compare=False)  # nothing else reads the network's input

    @cached_property
    def sums(self) -> Interval:
        return Interval(*_extremes(self.weights, self.repeats, self.source_format.low, self.source_format.high))

    @property
    def peak(self) -> int:
        """No partial sum passes it."""
        return int(self.sums.magnitude.max())

    @property
    def currents(self) -> Interval:
        return Interval(self._scale(self.sums.low), self._scale(self.sums.high))

    def current(self, codes: Array) -> Ints:
        weights = self._weights_for_numpy
        return self._scale(_weigh(weights, codes.astype(weights.dtype), self.window, self.repeats).astype(np.int64))

    def as_reals(self, state_step: float) -> Synapses:
        """The weights that it stands for, in model units."""
        unit = self.scales.astype(np.float64) * (state_step / 2.0**self.shift / float(self.source_format.step))
        return Synapses(self.source, self.weights.astype(np.float64), self.window, self.repeats).scaled(unit)

    def _scale(self, sums: Ints) -> Ints:
        return round_shift(sums * self.scales, self.shift)

    @cached_property
    def _weights_for_numpy(self) -> Array:
        """NumPy multiplies float matrices far faster, and below 2^53 they hold every integer exactly."""
        return self.weights.astype(np.float64) if self.peak < 2**53 else self.weights
