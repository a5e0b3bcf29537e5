"""Finds, in what the module returned, its output at each step and the rule by which that gives a class."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntc.frontend.capture.axes import time_axis
from ntc.frontend.capture.maps import Scale
from ntc.frontend.capture.marks import PLACE, Marked, Marks
from ntc.frontend.capture.operations import as_rows, unsupported
from ntc.frontend.capture.padding import require_followed_end
from ntc.frontend.capture.signals import CLOCK, NOT_CAUSAL, Misfit, Signal, Source, Tap, bias_from
from ntc.frontend.capture.unrolled.fold import direct
from ntc.frontend.capture.unrolled.totals import with_running_totals
from ntc.frontend.capture.values import LOG_SOFTMAX, MEAN, PEAK, SOFTMAX, SUM, Trace, Value
from ntc.ir.arrays import Array, Floats
from ntc.ir.class_rule import ClassRule

RUNNING = "+", "max"  # of a total that is kept in the loop
RISING = "sigmoid", "tanh", "exp", "log", "softmax", "log_softmax"


@dataclass(frozen=True, eq=False)
class Reading:
    steps: dict[int, Signal]  # the output, at each step that the result shows
    rule: ClassRule
    once: Floats | None = None  # a bias that the module adds to the total, and so belongs to one step
    values: Array | None = None  # [samples, steps, n], if the module returned the output itself
    scores: Array | None = None  # [samples, n], if it returned one row for each sample
    proportional: bool = False  # whether those are the class rule's scores, and not only ranked as they are
    first: int = 0  # the step at which the output is that of the module's first
    latency: int = 0  # the module's steps that come only after the input's end


def read_result(pieces: list[Marked], marks: Marks, trace: Trace, steps: int, name: str) -> Reading:
    for piece in pieces:
        if fault := marks.fault_in(piece.marks):
            raise fault
    whole = _over_steps(pieces, marks, steps, name)
    if whole is None:
        if pieces[0].marks.size % marks.samples:
            raise Misfit(f"{name} has no axis for the samples")
        if marks.sample(pieces[0].marks.reshape(marks.samples, -1)[0]).any():
            raise Misfit(f"{name} is rearranged or changed, so that the samples are not on its first axis")
        rows = as_rows(pieces[0], pieces[0].marks.size // marks.samples)
        (signal,), places = marks.read(name, rows)
        if (marks.sample(places) != np.arange(marks.samples)).any() or marks.step(places[0]) < 0:
            raise Misfit(f"{name} is neither a value for each of the {steps} steps nor one row for each sample")
        reading = _reduction(signal, int(marks.step(places[0])), steps, trace, name)
        return replace(reading, scores=rows.values, proportional=_ranked_alike(signal) is signal)

    read = [marks.read(name, rows) for rows in map(Marked, *whole)]
    if any(signal.terms and (marks.sample(places) != np.arange(marks.samples)).any() for (signal,), places in read):
        raise Misfit(f"{name} takes for its batch what are steps of the sample")
    latest = np.array([marks.step(places[0]) for _, places in read])
    first = max(int((ahead := latest - np.arange(len(read))).max()), 0)
    if 2 * first >= steps and len(read) == steps:
        raise Misfit(f"{name} {NOT_CAUSAL.format(step=ahead.argmax(), later=latest[ahead.argmax()])}")
    if 2 * first >= steps or not steps <= first + len(read) <= 3 * steps:
        raise Misfit(f"{name} has {len(read)} steps for {steps} steps of input; ntc gives one output a step")
    signals = {
        step: signal.earlier(step - max(int(later), 0))
        for step, ((signal,), _), later in zip(range(first, steps), read, latest, strict=False)
    }
    endings = enumerate((signal for (signal,), _ in read[steps - first :]), 1)
    require_followed_end(name, signals[steps - 1], endings, trace)
    reading = _of_softmaxes(Reading(signals, ClassRule(skip=first), first=first, latency=first + len(read) - steps))
    return reading if reading.steps is not signals else replace(reading, values=whole.values.swapaxes(0, 1))


def _over_steps(pieces: list[Marked], marks: Marks, steps: int, name: str) -> Marked | None:
    """As [steps, samples, n]. None if there is one piece, of one step."""
    if len({piece.marks.shape for piece in pieces}) > 1:
        raise Misfit(f"{name} changes its shape from step to step")
    x = Marked(*(np.stack(parts) for parts in zip(*pieces, strict=True)))
    if (axis := time_axis(marks, x, range(x.marks.ndim))) is None:
        whole = _by_step(pieces, marks, steps)  # one axis may hold both samples and steps
        if whole is None and len(pieces) > 1:
            raise Misfit(f"{name} is the same at every step")
        return whole
    x = Marked(*(np.moveaxis(part, axis, 0) for part in x))
    samples = marks.sample(x.marks[-1])
    batch = [k + 1 for k in range(samples.ndim) if samples.shape[k] == marks.samples and np.ptp(samples, k).any()]
    if math.prod(x.marks.shape[k] for k in batch) != marks.samples:
        raise Misfit(f"{name} has no axis for the samples")
    shape = len(x.marks), marks.samples, -1
    return Marked(*(np.moveaxis(part, batch, [1][: len(batch)]).reshape(shape) for part in x))


def _by_step(pieces: list[Marked], marks: Marks, steps: int) -> Marked | None:
    """As [steps, samples, n], in whatever order the module stacked them. None if they are not all there."""
    places = marks.places(range(steps))[..., None]
    count = sum(piece.marks.size for piece in pieces)
    if not count or count % places.size:
        return None
    flat = Marked(*(np.concatenate([part.ravel() for part in parts]) for parts in zip(*pieces, strict=True)))
    order = np.argsort(flat.marks & PLACE, kind="stable").reshape(steps, marks.samples, -1)
    whole = Marked(flat.values[order], flat.marks[order])
    return whole if (whole.marks & PLACE == places).all() and (whole.marks > 0).all() else None


def _of_softmaxes(reading: Reading) -> Reading:
    """The output is what goes into a softmax. A sum of log-softmaxes ranks the classes as the plain sum does."""
    terms = [signal.terms[0] for signal in reading.steps.values() if len(signal.terms) == 1 and not signal.offset.any()]
    sources = [term.source for term in terms if isinstance(term.source, Value) and _only_scales(term)]
    if len(sources) < len(reading.steps) or {value.operator for value in sources} not in ({SOFTMAX}, {LOG_SOFTMAX}):
        return reading
    if reading.rule.by == "max":
        raise unsupported(f"a maximum over time of {sources[0].site}")
    steps = {
        step: value.operands[0].earlier(term.delay)
        for step, value, term in zip(reading.steps, sources, terms, strict=True)
    }
    summed = sources[0].operator == SOFTMAX and reading.rule.by == "sum"
    return replace(reading, steps=steps, rule=replace(reading.rule, by="softmax") if summed else reading.rule)


def _only_scales(term: Tap) -> bool:
    """By one positive number, which changes no class."""
    return all(isinstance(m, Scale) and m.factors[0] > 0 and not np.ptp(m.factors) for m in term.maps)


def _reduction(signal: Signal, last: int, steps: int, trace: Trace, name: str) -> Reading:
    """`signal` is the result, and `last` the latest step that it depends on."""
    while isinstance(top := signal.source, Value) and top.operator in (SOFTMAX, LOG_SOFTMAX):
        signal = top.operands[0]
    flat = _flattened(ranked := _ranked_alike(signal), trace, steps)
    if signal.size == 1 and isinstance(top := signal.source, Value) and top.operator == "sigmoid":
        signal = top.operands[0]  # a sigmoid is never below 0, and so would always give class 1
    totals = [term for term in flat.terms if _summands(trace.rewound(term.source, steps)[0])]
    if totals and ranked is not signal and flat.size > 1 and not np.ptp(flat.offset):
        flat = Signal(flat.terms, 0 * flat.offset)  # as in log(p + 1e-8)
    if (len(flat.terms) > 1 or not totals) and (found := with_running_totals(signal, trace, steps, last)):
        return Reading(found[0], ClassRule("last"), latency=found[1])
    if not totals:
        if last < steps - 1 and not _is_state(flat):
            raise Misfit(f"{name} is the output of step {last} of {steps}, not of the last")
        return _last_steps(signal.earlier(steps - 1 - last), steps, trace)
    if len(flat.terms) > 1:
        raise unsupported(f"{name} joins a total over time with other values, which")

    (term,) = totals
    total, latency = _rewound(term.source, steps, trace)
    assert isinstance(total, Value)
    latency = total.detail if isinstance(total.detail, int) else latency
    summands, maps = _summands(total), term.maps
    peaks = total.operator in (PEAK, "max")
    if peaks and (flat.offset.any() or not _only_scales(term)):
        raise unsupported(f"{name} changes {total.site} after it is taken, which")
    count = len(summands) + latency
    by_count = [m for m in maps if isinstance(m, Scale) and np.allclose(m.factors * count, 1, rtol=1e-6, atol=0)]
    averages = total.operator == MEAN or (not peaks and bool(by_count))
    maps = tuple(m for m in maps if total.operator == MEAN or m is not next(iter(by_count), None))
    maps = () if peaks or (_only_scales(term) and not flat.offset.any()) else maps

    def mapped(summand: Signal) -> Signal:
        return summand.through_all(maps).plus(flat.offset * averages)

    # Steps that a delay has left constant show in a stack, and not in a running total.
    delay = steps - 1 - last + term.delay
    first = 0 if total.operator in RUNNING and len(summands) + delay == steps else steps - len(summands)
    # A record may open with the first state. If that can decide a class, all else comes a step later.
    while first < 0 and _is_idle([mapped(summand) for summand in summands[:2]], peaks):
        summands, first = summands[1:], first + 1
    if first < 0:
        summands, delay, latency, first = summands[:first], delay - first, latency - first, 0
    outputs = {steps - len(summands) + k: mapped(summand.earlier(delay)) for k, summand in enumerate(summands)}
    once = None if averages or not flat.offset.any() else flat.offset
    rule = ClassRule("max" if peaks else "sum", first)
    return _of_softmaxes(Reading(outputs, rule, once, latency=latency))


def _ranked_alike(signal: Signal) -> Signal:
    """Without the rising functions at its end. A single output is class 1 above 0, where a sigmoid is above a half."""
    while isinstance(top := signal.source, Value) and top.site.operator in RISING[: None if signal.size > 1 else 2]:
        signal = top.operands[0]
    return signal


def _is_idle(summands: list[Signal], peaks: bool) -> bool:
    """Whether the first of these two leaves their total as it is."""
    first, second = summands
    return not first.terms and (first.content == second.content if peaks else not first.offset.any())


def _is_state(signal: Signal) -> bool:
    return any(isinstance(term.source, Value) for term in signal.terms)


def _rewound(source: Source, steps: int, trace: Trace) -> tuple[Source, int]:
    usual, late = trace.rewound(source, steps)
    require_followed_end(usual.name, Signal.of(usual), [(late, Signal.of(source))], trace)
    return usual, late


def _last_steps(result: Signal, steps: int, trace: Trace) -> Reading:
    """What the module does once, after its loop, is done at the step before too."""
    latencies = {0}

    def at(signal: Signal, step: int, before: bool) -> Signal:
        terms = (term._replace(source=remade(term.source, step - term.delay, before)) for term in signal.terms)
        return Signal(tuple(terms), signal.offset)

    @functools.cache
    def remade(value: Source, step: int, before: bool) -> Source:
        if not isinstance(value, Value) or value.static:
            return value
        if len({own for own, _ in trace.runs.get(value.site, ())}) == 1:
            operands = (at(operand, step, before) for operand in value.operands)
            made = trace.value(value.site, False, value.operator, *operands, size=value.size, detail=value.detail)
            return made.source or value
        usual, late = _rewound(value, steps, trace)
        latencies.add(late)
        return (before and isinstance(usual, Value) and trace.before(usual, step)) or usual

    outputs = {steps - 2: at(result, steps - 1, before=True), steps - 1: at(result, steps - 1, before=False)}
    return Reading(outputs, ClassRule("last"), latency=max(latencies))


def _flattened(signal: Signal, trace: Trace, steps: int) -> Signal:
    """With the linear operations opened that stand between the result and a total."""

    def is_total(value: Value) -> bool:
        return bool(_summands(trace.rewound(value, steps)[0]))

    def follows_total(value: Value, depth: int) -> bool:
        sources = [term.source for x in value.operands for term in x.terms if isinstance(term.source, Value)]
        return any(is_total(s) or (depth > 0 and s.is_linear and follows_total(s, depth - 1)) for s in sources)

    flat = Signal((), signal.offset)
    for term in signal.terms:
        part, value = Signal.of(term.source), term.source
        if isinstance(value, Value) and value.is_linear and not is_total(value) and follows_total(value, depth=4):
            part = value.combined([_flattened(operand, trace, steps) for operand in value.operands])
        flat = flat.plus(part.earlier(term.delay).through_all(term.maps))
    return flat


def _summands(value: object) -> Sequence[Signal]:
    """Of a reduction over time or a running total, step by step, each as of its own step. Otherwise none."""
    if not isinstance(value, Value):
        return ()
    if value.operator in (SUM, MEAN, PEAK):
        return value.operands

    def carried(add: Value) -> int | None:
        """The operand that is the total so far."""
        for index, term in enumerate(map(direct, add.operands)):
            own = term and isinstance(term.source, Value) and term.source.site == add.site
            if term and own and (term.delay or term.source.static):
                return index
        return None

    summands: list[Signal] = []
    operator = value.operator
    while value.operator == operator in RUNNING and (index := carried(value)) is not None:
        summands.append(value.operands[1 - index])
        value = value.operands[index].terms[0].source
        assert isinstance(value, Value)
    if not summands:
        return ()
    # The first addition is to 0, or else to the first step's own value.
    first = [operand for operand in value.operands if operand.terms or operand.offset.any() or operator == "max"]
    if len(first) == 2:
        if not first[0].terms or not all(term.delay or term.source.static for term in first[0].terms):
            return ()
        first[0] = first[0].earlier(-1)
    return [*first, *summands[::-1]]


def with_first_bias(output: Signal, reading: Reading) -> Signal:
    """`once` goes to the first step that counts."""
    if reading.once is None:
        return output
    skip = reading.rule.skip
    terms = bias_from(skip + 1, -reading.once) + (bias_from(skip, reading.once) if skip else ())
    assert all(term.source is CLOCK for term in terms)
    return Signal(output.terms + terms, output.offset + reading.once * (not skip))
