"""A random entry of net.yaml for each type of layer and encoder. Some are invalid, and ntc must say so."""

import itertools
import math
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ntc.ir.arrays import Array
from ntc.ops.neurons.rules import Reset
from ntc.ops.spline.basis import coefficient_count
from soak.equations import RandomCell

Keys = dict[str, Any]
Choice = TypeVar("Choice")
SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 31, 32, 33, 45, 64, 70)
ARRAYS, KNOWN = "arrays.npz", "known.npz"


@dataclass
class Draft:
    """A network so far. Each function below gives the keys of its next layer, and that layer's size."""

    random: np.random.Generator
    sizes: dict[str, int] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    peak: float = 1  # of the input, to which weights are scaled
    images: dict[int, list[int]] = field(default_factory=dict)  # shapes by position, in a convolutional network

    @property
    def width(self) -> int:
        return list(self.sizes.values())[-1]

    def wants(self, width: int) -> int:
        """The input takes this width if nothing reads it yet. After other layers, the draft may be refused."""
        if len(self.sizes) == 1:
            self.sizes["input"] = width
        return self.width

    def pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[self.whole(0, len(choices) - 1)]

    def whole(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high, endpoint=True))

    def real(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def some(self, **keys: object) -> Keys:
        return {key: value for key, value in keys.items() if self.random.random() < 0.35}

    def stored(self, values: Array) -> str:
        self.arrays[key := f"a{len(self.arrays)}"] = values
        return f"{ARRAYS}:{key}"

    def each(self, size: int, low: float, high: float) -> str:
        return self.stored(self.random.uniform(low, high, self.pick([1, size, *self.shape_of_next[:1] * 3])))

    @property
    def shape_of_next(self) -> list[int]:
        return self.images.get(len(self.sizes), [])

    def weights(self, rows: int, *rest: int) -> str:
        """Normal, pruned, or all of the largest size, which fills each sum to its bound."""
        values = self.random.normal(0.1, 1, (rows, *rest))
        values = self.pick([values, values, values * (self.random.random(values.shape) < 0.1), np.sign(values)])
        return self.stored(values * 1.5 / np.sqrt(np.prod(rest)) / (self.peak if len(self.sizes) == 1 else 1))

    def image(self) -> list[int]:
        """The last layer as [channels, height, width]: nearly always its own shape, if it has one."""
        if len(self.sizes) - 1 in self.images and self.random.random() < 0.93:
            return self.images[len(self.sizes) - 1]
        channels = self.pick([n for n in range(1, 5) if self.width % n == 0])
        height = self.pick([n for n in range(1, 10) if self.width // channels % n == 0])
        return [channels, height, self.width // channels // height]


def window(
    d: Draft, shape: list[int], stride: list[int] | None = None, uneven: bool = False
) -> tuple[Keys, list[int], list[int]]:
    """Its keys, its taps, and the sides of its output. Without a stride it moves by its own size."""
    padding, dilation = ([d.pick(choices) for _ in shape[1:]] for choices in ([0, 0, 0, 1, 1, 2], [1] * 9 + [2]))
    after = [d.whole(0, 3) for _ in padding] if uneven else padding
    spans = [sum(parts) for parts in zip(shape[1:], padding, after, strict=True)]
    taps = [min(d.pick([1, 2, 2, 3, 3, 5]), (span - 1) // gap + 1) for span, gap in zip(spans, dilation, strict=True)]
    stride = stride or taps
    sides = [(n - (k - 1) * gap - 1) // s + 1 for n, k, gap, s in zip(spans, taps, dilation, stride, strict=True)]
    keys: Keys = {"shape": shape, "stride": stride, "padding": padding, "dilation": dilation}
    return keys | ({"padding_after": after} if uneven else {}), taps, sides


def convolution(d: Draft, keys: Keys) -> tuple[Keys, int]:
    shape, channels = d.image(), d.pick([1, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 20, 36, 66] if d.images else range(1, 7))
    geometry, taps, sides = window(d, shape, [d.pick([1, 1, 1, 2, 2, 3]) for _ in shape[1:]], d.random.random() < 0.2)
    groups = d.pick([1, 1, 1, 1, math.gcd(channels, shape[0])])
    keys |= {"convolution": geometry | {"groups": groups}, "weights": d.weights(channels, shape[0] // groups, *taps)}
    own, size = [channels, *sides], channels * sides[0] * sides[1]
    if not d.images:
        return keys, size
    d.images[len(d.sizes)] = own
    keys |= d.some(bias=d.each(size, -0.1, 0.3))
    if d.random.random() < 0.25:
        name, shapes = "abcde"[len(d.sizes) - 1], dict(zip(d.sizes, map(d.images.get, itertools.count()), strict=False))
        other = d.pick([name, *(layer for layer, given in shapes.items() if given and given[1:] == sides)])
        theirs = shapes.get(other) or own
        more: Keys = {"convolution": {"shape": theirs, "padding": 1}, "weights": d.weights(channels, theirs[0], 3, 3)}
        if size * d.width < 20_000 and d.random.random() < 0.3:
            other, more = list(d.sizes)[-1], {"weights": d.weights(size, d.width)}
        keys["inputs"] = [{"from": other, **more}]
    return keys, size


def synapses(d: Draft) -> tuple[Keys, int]:
    keys = d.some(precision={"weights": d.pick([4, 8, 16, 32])})
    if d.random.random() < (0.75 if d.images else 0.25):
        return convolution(d, keys)
    if d.images and d.random.random() < 0.5:  # one to one
        d.images[len(d.sizes)] = d.images.get(len(d.sizes) - 1, [1, 1, d.width])
        gains = np.resize(d.random.normal(1, 0.5, d.pick([1, d.width])), d.width)
        return keys | {"weights": d.stored(gains / (d.peak if len(d.sizes) == 1 else 1))}, d.width
    size, other = d.pick(SIZES), d.pick(list(d.sizes))
    skip = [{"from": other, "weights": d.weights(size, d.sizes[other])}]
    keys |= d.some(recurrent=d.weights(size, size), inputs=skip, bias=d.each(size, -0.1, 0.3))
    return keys | {"weights": d.weights(size, d.width)}, size


def neurons(d: Draft, kind: str) -> tuple[Keys, int]:
    keys, size = synapses(d)
    keys |= d.some(floor=d.real(-2, 0)) | {"span": d.pick([4.0, 64.0, 1000.0])}
    if "li" in kind:
        keys["decay"] = d.pick([d.each(size, 0.3, 0.97), d.each(size, 0.3, 0.97), 0, 0.5, 0.999, 1])
        keys["decay"] = 0 if d.images and kind == "li" and d.random.random() < 0.8 else keys["decay"]
    if kind.startswith("cuba"):
        keys["synapse_decay"] = d.each(size, 0.2, 0.95)
    if kind.endswith("f"):
        keys["reset"] = d.pick(typing.get_args(Reset))
        keys |= d.some(fire=">=", threshold=d.each(size, 0.3, 1.2), v_reset=d.each(size, -0.5, 0.5))
        if keys["reset"] in ("zero", "subtract", "none"):
            keys |= d.pick([{}, {}, {"multi_spike": True, "max_spikes": d.pick([2, 3, 300])}])
    return keys, size


def alif(d: Draft, _: str) -> tuple[Keys, int]:
    keys, size = synapses(d)
    keys |= {key: d.pick([d.each(size, 0.3, 0.999), 0, 1]) for key in ("decay", "adaptation_decay")}
    keys |= d.some(fire=">=", threshold=d.each(size, 0.3, 1.2), subtracts="adapted", span=d.pick([3.99, 1000.0]))
    return keys | {"adaptation": d.each(size, 0, 2), "reset": d.pick(["subtract", "subtract_next", "zero"])}, size


def cell(d: Draft, _: str) -> tuple[Keys, int]:
    keys, size = synapses(d)
    gate = d.some(sums={"g": {"weights": d.weights(size, d.width), "bias": d.each(size, -1, 1)}})
    equation = RandomCell(d.random, size, affine=d.pick([True, False]), sums=("x", "g") if gate else ("x",))
    keys["step"], keys["emit"] = equation.step()
    keys |= d.some(start={"v": d.each(size, -0.5, 1.5)}, max_spikes=d.pick([2, 300]))
    parameters = {name: d.stored(values) for name, values in equation.parameters.items()}
    return keys | gate | {"parameters": parameters, "span": d.pick([4.0, 64.0, 1000.0])}, size


def pool(d: Draft, _: str) -> tuple[Keys, int]:
    shape = d.image()
    keys, kernel, sides = window(d, shape, d.pick([None, None, [d.whole(1, 3) for _ in shape[1:]]]))
    if d.random.random() < 0.5:  # as most models have it
        kernel = [min(d.pick([2, 2, 3]), side) for side in shape[1:]]
        keys, sides = {"shape": shape}, [side // taps for side, taps in zip(shape[1:], kernel, strict=True)]
    if d.images:
        d.images[len(d.sizes)] = [shape[0], *sides]
    return keys | {"kernel": kernel}, shape[0] * sides[0] * sides[1]


def delay(d: Draft, _: str) -> tuple[Keys, int]:
    return {"steps": d.stored(d.random.integers(1, 6, d.pick([1, d.width])))}, d.width


def cutoff(d: Draft, _: str) -> tuple[Keys, int]:
    return {"after": d.whole(0, 2)}, d.width


def count(d: Draft, _: str) -> tuple[Keys, int]:
    return d.pick([{"window": d.whole(1, 9)}, {"decay": d.real(0.5, 0.99)}]), d.width


def bank(d: Draft, kind: str) -> tuple[Keys, int]:
    keys: Keys = {"synapses": d.width, "bits": d.whole(4, 16), "seed": d.whole(0, 99)}
    if kind == "bounded":
        return keys | {"bound": d.real(1, 20)}, d.width
    keys |= {"states": d.whole(2, 8), "realization": d.pick(["physical", "modal"])}
    return keys | d.some(schedule=d.pick(["exact", "multirate"]), deviations=d.real(0.5, 8)), d.width


def readout(d: Draft, _: str) -> tuple[Keys, int]:
    chains = {"states": d.whole(2, 6), "bits": d.whole(6, 16)}
    keys: Keys = d.pick([chains, {"synapses": "plain", "bits": d.whole(8, 32)}])
    keys |= d.some(weights=d.weights(3, d.width), rule=d.pick(["delta", "hinge"]), rate=d.real(0.05, 2))
    return keys | {"classes": 3, "norm": d.real(0.5, 4)}, 3


def classifier(d: Draft, _: str) -> tuple[Keys, int]:
    keys = d.some(memory=d.whole(1, 9), ridge=10 ** d.real(-3, 0.6), axes=d.whole(1, min(d.width, 6)))
    if "axes" not in keys and d.random.random() < 0.5:
        return keys | {"classes": 3, "spread": 10 ** d.real(-3, 1)}, 3
    return keys | {"classes": 3, "known": KNOWN}, 3


def reservoir(d: Draft, kind: str) -> tuple[Keys, int]:
    nodes, effectors = d.pick(SIZES[5:]), d.whole(1, 5)
    keys = d.some(
        scale=d.pick([0.03, 0.3, 3]),
        adapt=d.pick([[], ["synapses"], ["thresholds"]]),
        connectivity=d.real(0.02, 1),
        sensor_fan=d.whole(1, 4),
        synapse_rate=d.pick([0.001, 0.03, 1]),
        threshold_rate=d.pick([0.001, 0.1]),
        **({"leak": d.real(0, 1)} if kind == "falandays" else {"firing": d.real(0.05, 0.5)}),
    )
    return keys | {"nodes": nodes, "effectors": effectors, "seed": d.whole(0, 99)}, effectors


def term(d: Draft, most: int) -> tuple[Keys, int]:
    source = d.pick(list(d.sizes))
    first = d.whole(0, d.sizes[source] - 1)
    last = d.whole(first, min(first + most, d.sizes[source]) - 1)
    return {"from": source, "channels": f"{first}..{last}", **d.some(scale=d.real(-3, 3))}, last - first + 1


def smooth(d: Draft, _: str) -> tuple[Keys, int]:
    keys, size = term(d, 20)
    return keys | {"rate": 10 ** d.real(-3, 0.5), **d.some(emit="derivative")}, size


def lags(d: Draft, kind: str) -> tuple[Keys, int]:
    (keys, size), steps = term(d, 6), d.whole(1, 9)
    return (keys, size) if kind == "pick" else (keys | {"count": steps}, size * steps)


def ridge(d: Draft, _: str) -> tuple[Keys, int]:
    terms, intercept = [term(d, 6) for _ in range(d.whole(1, 3))], d.pick([False, True])
    emit = d.pick(["coefficients", "prediction", "residual"])
    keys = {"regressors": [keys for keys, _ in terms], "target": term(d, 1)[0], "intercept": intercept, "emit": emit}
    keys |= d.some(ridge=10 ** d.real(-6, 0), ridge_of="trace", span=10 ** d.real(-1, 4), sweeps=d.whole(1, 3))
    keys |= d.some(skip=d.whole(1, 9), idle="learn")
    keys["determined"] = tells = "idle" not in keys and d.pick([False, True])
    unknowns = sum(size for _, size in terms) + intercept
    return keys | {"memory": 10 ** d.real(0.4, 3)}, (unknowns if emit == "coefficients" else 1) + tells


def identify(d: Draft, _: str) -> tuple[Keys, int]:
    first = d.whole(0, max(d.width - 2, 0))
    keys = d.some(memory=10 ** d.real(2, 4), scale=d.real(-3, 3))
    return keys | {"channels": f"{first}..{first + 1}", "dt": 10 ** d.real(-4, 2)}, 4


def spline(d: Draft, _: str) -> tuple[Keys, int]:
    pairs = d.wants(d.whole(2, 3)) == 2
    tau, cells, emit = 1 if pairs else d.peak * 10 ** d.real(-2, 1), d.whole(1, 20), d.pick(["value", "coefficients"])
    span = d.peak * 10 ** d.real(-1, 1)
    keys: Keys = {"span": [span * d.real(-1, 0.5), span]} if pairs else {"tau": tau, "span": span}
    keys |= {"cells": cells, "solve_every": d.whole(1, 5)}
    keys |= d.some(memory=tau * 10 ** d.real(1, 3), ridge=tau * 10 ** d.real(-3, 0), teacher_bound=d.real(0.5, 9))
    return keys | {"emit": emit}, 1 if emit == "value" else coefficient_count(cells)


def lattice(d: Draft, _: str) -> tuple[Keys, int]:
    nodes = max(d.wants(2 * d.whole(2, 12)) // 2, 1)
    pairs = [[a, b] for b in range(nodes) for a in range(b) if a == b - 1 or d.random.random() < 0.25]
    keys: Keys = {"edges": pairs, "positions": d.stored(d.random.normal(size=(nodes, 3))), "dt": 0.01}
    keys |= {"slow_every": d.whole(1, 4), "angles": {"wait": d.whole(0, 3), "ramp": d.whole(1, 4), "gate": 0.1}}
    chemical = {"wind": [d.real(-1, 1), d.real(-1, 1), 0], "release": d.real(0.1, 20)}
    keys |= d.some(rate=d.real(1, 30), derivative="weak", sweeps=d.whole(1, 6), floor=0.1, chemical=chemical)
    keys |= d.some(slow_ridge=10 ** d.real(-6, 0))
    return keys | {"outputs": ["prediction", "angles"], "seed": d.whole(0, 99)}, 4 * nodes


LAYERS: dict[str, Callable[[Draft, str], tuple[Keys, int]]] = {
    **dict.fromkeys(("lif", "cubalif", "if", "li", "cubali", "i"), neurons),
    **dict.fromkeys(("sumpool", "maxpool"), pool),
    **dict.fromkeys(("consolidation", "bounded"), bank),
    **dict.fromkeys(("falandays", "sorn"), reservoir),
    **dict.fromkeys(("lags", "pick"), lags),
    "alif": alif,
    "cell": cell,
    "delay": delay,
    "cutoff": cutoff,
    "count": count,
    "classifier": classifier,
    "readout": readout,
    "constant": lambda d, _: ({}, 1),
    "smooth": smooth,
    "ridge": ridge,
    "identify": identify,
    "lattice": lattice,
    "spline": spline,
}

BY_VALUE: dict[str, Callable[[Draft, int, float], Keys]] = {
    "normalise": lambda d, size, peak: {"mean": d.each(size, 0, peak), "std": d.each(size, peak / 4, peak)},
    "delta": lambda d, size, peak: {
        "threshold": d.each(size, peak / 20, peak / 2),
        "against": d.pick(["previous", "tracking"]),
        **d.some(emit="rises", start="first"),
    },
    "rate": lambda d, size, peak: {"full": d.each(size, peak / 2, peak), "seed": d.whole(0, 99)},
}
ENCODERS = (*BY_VALUE, "spectrum", "filterbank", "decimate")


def encoded(d: Draft, kind: str, source: Keys) -> Keys:
    """The keys `input` and `encoder`, for a network that takes as many values as `source` has."""
    size, peak = source["size"], source["range"][1]
    if kind in BY_VALUE:
        return {"input": source, "encoder": [{"type": kind, **BY_VALUE[kind](d, size, peak)}]}
    if d.random.random() < 0.5:
        source, peak = {"kind": "pcm", "range": [-32768, 32767]}, 32768
    factor = d.whole(2, 4)
    taps = d.some(taps=d.pick([d.whole(1, 12), d.stored(d.random.normal(0, 0.3, d.whole(1, 12)))]))
    chain: list[Keys] = [{"type": "decimate", "factor": factor, **taps}]
    channels, block, spread = size, factor, peak
    if kind != "decimate":
        channels = d.pick([n for n in (1, 1, 2, 3) if size % n == 0])
        bands = {"type": kind, "full_scale": peak, **_bands(d, kind, size // channels)}
        chain = d.pick([[bands], [bands], [*chain, bands]])
        block, spread = bands["hop"] * factor ** (len(chain) - 1), 50
    raw = {**source, "size": channels * block, "channels": channels, "sample_rate": 8000}
    return {"input": raw, "encoder": [*chain, {"type": "normalise", "std": spread}]}


def _bands(d: Draft, kind: str, outputs: int) -> Keys:
    keys = d.some(log=d.pick(["ln", "log2", "log10"]), offset=1e-6, coefficients=outputs)
    bands = outputs + d.whole(0, 3) * ("coefficients" in keys)
    keys |= {"bands": bands, "hop": d.pick([1, 5, 16, 40]), "scale": d.pick(["mel", "htk", "linear"])}
    if kind == "filterbank":
        return keys | d.some(q=d.real(1, 8))
    frame = d.pick([9, 16, 32, 50, 128, 256, 400])
    fft = 1 << (max(frame, 4 * bands) - 1).bit_length()  # so that a band seldom falls between two bins
    return keys | {"frame": frame, "fft": fft, **d.some(lag=d.whole(1, 9), window="rectangular")}
