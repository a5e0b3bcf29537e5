"""One neuron's update in Thumb-2, with or without the DSP extension: the twin of the loop in `ops/neurons.c.j2`.

The first sum's register gathers the new membrane, `{u}`. The register of a variable is free for other work once the
variable has decayed. Every addition may wrap, as the range analysis has proved that the total fits.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ntc.backend.neurons.schedule import Step
from ntc.backend.synapses.plan import SynapsesInC
from ntc.ir.program import Flag
from ntc.ops.neurons.rules import Firing

FLAG_BYTES = {Flag.STATE_RANGE: 0, Flag.SPIKE_LIMIT: 1}  # each has a byte at the top of the stack
MARKED = ("subtract_next", "zero_deferred", "zero_next")  # the resets that a mark on the membrane can call for


@dataclass(frozen=True)
class Form:
    """What decides the instructions."""

    dsp: bool
    firing: Firing
    plans: Sequence[SynapsesInC]
    variables: Collection[str]
    saturating: Collection[str]
    constants: Collection[str]
    marks_spikes: bool  # bit 31 of a membrane is flipped after a spike, and doubling it then overflows
    saturates_on_spikes: bool
    merges_range: bool  # one branch serves both a spike and a membrane below the span
    paired: Collection[str]  # by tag: a load brings the sums or the scales of two neurons
    own_bias: bool  # each neuron loads one, so its register can gather the membrane
    above: bool  # the register of the threshold holds one less

    @property
    def only_adds(self) -> bool:
        """Whether the new membrane is the old one plus products, so that the first product can add it."""
        return "i" not in self.variables and not {"bias", "decay", "loss"} & set(self.constants)


def neuron_steps(form: Form, odd: bool) -> Iterator[Step]:
    u = "{bias}" if form.own_bias else "{fresh}"
    if form.plans and form.plans[0].tag not in form.paired:
        u = f"{{sum{form.plans[0].tag}}}"
    reached, below = ("gt", "le") if form.above else ("ge", "lt")

    def named(code: str) -> str:
        return code.replace("{u}", u).replace("{reached}", reached).replace("{below}", below)

    steps = [*_input(form, odd), *_dynamics(form)]
    if form.firing.reset == "zero_deferred" and not form.marks_spikes:
        steps.insert(0, Step("cmp {v}, {threshold}\nit {reached}\nmov{reached} {v}, {v_reset}"))
    for step in steps:
        yield Step(named(step.code), named(step.aside), step.advance)


def _input(form: Form, odd: bool) -> Iterator[Step]:
    start = "{v}" if form.only_adds else "{bias}" if "bias" in form.constants else ""
    if not form.plans and not form.own_bias:
        yield Step(f"mov {{u}}, {start or '#0'}")
    halves = "tt" if odd else "bb"
    for synapses in form.plans:
        multiply, accumulate = (f"smul{halves}", f"smla{halves}") if synapses.tag in form.paired else ("mul", "mla")
        total, scale, high = (f"{{{name}{synapses.tag}}}" for name in ("sum", "scale", "spare"))
        first = synapses is form.plans[0]
        addend = start if first else "{u}"
        shift = synapses.synapses.shift
        if form.dsp and _high_word_rounds(synapses):
            product = f"smmlar {{u}}, {total}, {scale}, {addend}" if addend else f"smmulr {{u}}, {total}, {scale}"
            yield Step(f"lsls {total}, {total}, #{32 - shift}\n{product}")
        elif shift:
            # The last bit shifted out is the carry, which rounds.
            rounded = f"lsrs {total}, {total}, #{shift}\nadc {total}, {total}, {high}, lsl #{32 - shift}"
            yield Step(f"smull {total}, {high}, {total}, {scale}\n{rounded}")
            if addend:
                yield Step(f"add {{u}}, {start if first else total}")
        elif addend:
            yield Step(f"{accumulate} {{u}}, {total}, {scale}, {addend}")
        else:
            yield Step(f"{multiply} {{u}}, {total}, {scale}")


def _high_word_rounds(synapses: SynapsesInC) -> bool:
    """Whether its sums have room to be raised, until the rounded high word of their product is the current."""
    return bool(synapses.synapses.shift) and synapses.peak < 2 ** (synapses.synapses.shift - 1)


def _dynamics(form: Form) -> Iterator[Step]:
    constants = form.constants
    if "i" in form.variables:
        yield Step("\n".join(_decay(form, "{i}", "synapse_")))
        if "i" in form.saturating:
            yield _saturate("{i}", "3", "4")
        yield Step("str {u}, {at_i}", advance=4)
    if "leak" in constants:
        yield Step("add {u}, {leak}")

    yield Step("\n".join(_membrane(form)))
    yield _firing(form)
    if "floor" in constants:
        yield Step("cmp {u}, {floor}\nit lt\nmovlt {u}, {floor}")
    if "v" in form.saturating and not (form.saturates_on_spikes or form.merges_range):
        yield _saturate("{v}", "5", "6")
    yield Step("str {u}, {at_v}", advance=4)


def _membrane(form: Form) -> list[str]:
    """Adds the decayed membrane to `{u}`, and makes up a reset that it owes. IT is free behind a short instruction."""
    reset, decay = form.firing.reset, [] if form.only_adds else _decay(form, "{v}", "")
    test, late, on_time = "cmp {v}, {threshold}", "{reached}", "{below}"
    if form.marks_spikes:  # the doubling is the test
        test, late, on_time, decay = "adds {v}, {v}, {v}", "vs", "vc", decay[1:]
    if reset == "subtract_next":
        return [test, f"it {late}", f"sub{late} {{u}}, {{u}}, {{drop}}", *decay]
    if reset == "zero_deferred" and form.marks_spikes:
        return [test, "it vs", "lslvs {v}, {v_reset}, #1", *decay]
    if reset != "zero_next":
        return decay
    restart = f"mov{late} {{u}}, {{v_reset}}"
    if not form.dsp:  # too long for one block
        return [test, *decay, f"it {late}", restart]
    return [test, f"it{'e' * len(decay)} {late}", restart, *(line.replace(" ", f"{on_time} ", 1) for line in decay)]


def _firing(form: Form) -> Step:
    if not form.merges_range:
        spike = "\n".join(_spike(form, "{label}2b"))
        return Step("cmp {u}, {threshold}\nb{reached} {label}1f\n{label}2:", f"{{label}}1:\n{spike}\nb {{label}}2b")
    quiet, leaves = ("ge", "lt") if form.above else ("gt", "le")
    test = f"cmp {{threshold}}, {{u}}\nit {quiet}\ncmn{quiet} {{u}}, {{span}}\nb{leaves} {{label}}1f\n{{label}}2:"
    spike = "\n".join(["cmp {u}, {threshold}\nb{below} {label}5f", *_spike(form, "{label}5f"), "{label}5:"])
    return Step(test, f"{{label}}1:\n{spike}\n{_outside('{v}')}\nbls {{label}}2b\n{_limit('{v}')}\nb {{label}}2b")


def _decay(form: Form, value: str, prefix: str) -> list[str]:
    """Adds the decayed value to `{u}`, and leaves the condition flags alone."""
    name = next((name for name in (f"{prefix}decay", f"{prefix}loss") if name in form.constants), None)
    lines = [] if name == f"{prefix}decay" else [f"add {{u}}, {value}"]
    if not name:
        return lines
    lines.append(f"add {value}, {value}")
    if form.dsp:
        return [*lines, f"smmlar {{u}}, {value}, {{{name}}}, {{u}}"]
    product = f"smull {value}, {{high}}, {value}, {{{name}}}"
    return [*lines, product, "add {u}, {high}", f"add {{u}}, {{u}}, {value}, lsr #31"]


def _spike(form: Form, quiet: str) -> Iterator[str]:
    """For a membrane that has reached the threshold, before any reset that it still owes. `quiet` is a label."""
    firing = form.firing
    if firing.reset == "subtract_guarded":
        # After a spike it fires again only if it is at the threshold without the drop.
        yield "ldr {v}, {at_v}\ncmp {v}, {threshold}"
        yield "ite {reached}\nsub{reached} {v}, {u}, {drop}\nmov{below} {v}, {u}"
        yield "cmp {v}, {threshold}\nb{below} " + quiet
    yield "add {v}, {j}, #{k}\nstrh {v}, [{next}], #2"
    if firing.multi_spike:
        yield "sub {v}, {u}, {drop}\ncmp {v}, {drop}\nmov {v}, #1\nblo {label}8f\nsdiv {v}, {u}, {drop}\n{label}8:"
        if "spikes" in form.saturating:
            yield "cmp {v}, {max_spikes}\nble {label}7f"
            yield _flag("{v}", Flag.SPIKE_LIMIT) + "\nmov {v}, {max_spikes}\n{label}7:"
        yield "strh {v}, [{next}], #2"
    if firing.reset == "zero":
        yield "mov {u}, {v_reset}"
    elif firing.reset in ("subtract", "subtract_guarded"):
        yield "mls {u}, {v}, {drop}, {u}" if firing.multi_spike else "sub {u}, {u}, {drop}"
    elif form.marks_spikes:
        yield "eor {u}, {u}, #0x80000000"
    if form.saturates_on_spikes:
        yield "cmp {u}, {span}\nble {label}2b\nmov {u}, {span}\n" + _flag("{v}", Flag.STATE_RANGE)


def _saturate(spare: str, there: str, back: str) -> Step:
    test = f"{_outside(spare)}\nbhi {{label}}{there}f\n{{label}}{back}:"
    return Step(test, f"{{label}}{there}:\n{_limit(spare)}\nb {{label}}{back}b")


def _outside(spare: str) -> str:
    """Sets the condition HI if `{u}` is outside the span."""
    return f"add {spare}, {{u}}, {{span}}\ncmp {spare}, {{span}}, lsl #1"


def _limit(spare: str) -> str:
    return _flag(spare, Flag.STATE_RANGE) + "\ncmp {u}, #0\nite lt\nrsblt {u}, {span}, #0\nmovge {u}, {span}"


def _flag(spare: str, flag: Flag) -> str:
    return f"mov {spare}, #{flag.value}\nstrb {spare}, [sp, #{FLAG_BYTES[flag]}]"
