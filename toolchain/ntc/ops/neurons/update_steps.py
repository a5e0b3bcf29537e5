"""One neuron's update in Thumb-2 with the DSP extension: the twin of the loop in `ops/neurons.c.j2`.

The first sum's register gathers the new membrane, `{u}`. The register of a variable is free for other work once the
variable has decayed. Every addition may wrap, as the range analysis has proved that the total fits.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ntc.ir.program import Flag
from ntc.ops.neurons.rules import Firing
from ntc.ops.neurons.schedule import Step
from ntc.ops.synapses.layout import SynapsesInC

FLAG_BYTES = {Flag.STATE_RANGE: 0, Flag.SPIKE_LIMIT: 1}  # each has a byte at the top of the stack


@dataclass(frozen=True)
class Form:
    """What decides the instructions."""

    firing: Firing
    plans: Sequence[SynapsesInC]
    variables: Collection[str]
    saturating: Collection[str]
    constants: Collection[str]
    marks_spikes: bool  # bit 31 of a membrane is flipped after a spike, and doubling it then overflows
    saturates_on_spikes: bool
    paired: bool  # a load brings the sums or the scales of two neurons, so another register gathers the membrane
    own_bias: bool  # each neuron loads one, whose register can do that
    above: bool  # the register of the threshold holds one less

    @property
    def only_adds(self) -> bool:
        """Whether the new membrane is the old one plus a single product."""
        product = len(self.plans) == 1 and not self.plans[0].synapses.shift and "i" not in self.variables
        return product and not self.firing.late and not {"bias", "decay", "loss"} & set(self.constants)


def neuron_steps(form: Form, odd: bool) -> Iterator[Step]:
    u = f"{{sum{form.plans[0].tag}}}"
    if form.paired:
        u = "{bias}" if form.own_bias else f"{{spare{form.plans[0].tag}}}"
    reached, below = ("gt", "le") if form.above else ("ge", "lt")

    def named(code: str) -> str:
        return code.replace("{u}", u).replace("{reached}", reached).replace("{below}", below)

    for step in (*_input(form, odd), *_dynamics(form)):
        yield Step(named(step.code), named(step.aside), step.advance)


def _input(form: Form, odd: bool) -> Iterator[Step]:
    start = "{v}" if form.only_adds else "{bias}" if "bias" in form.constants else ""
    halves = "tt" if odd else "bb"
    multiply, accumulate = (f"smul{halves}", f"smla{halves}") if form.paired else ("mul", "mla")
    for synapses in form.plans:
        total, scale, high = (f"{{{name}{synapses.tag}}}" for name in ("sum", "scale", "spare"))
        first = synapses is form.plans[0]
        addend = start if first else "{u}"
        if shift := synapses.synapses.shift:
            # The last bit shifted out is the carry, which rounds.
            rounded = f"lsrs {total}, {total}, #{shift}\nadc {total}, {total}, {high}, lsl #{32 - shift}"
            yield Step(f"smull {total}, {high}, {total}, {scale}\n{rounded}")
            if addend:
                yield Step(f"add {{u}}, {start if first else total}")
        elif addend:
            yield Step(f"{accumulate} {{u}}, {total}, {scale}, {addend}")
        else:
            yield Step(f"{multiply} {{u}}, {total}, {scale}")


def _dynamics(form: Form) -> Iterator[Step]:
    firing, constants = form.firing, form.constants
    if "i" in form.variables:
        yield _decay("{i}", "synapse_", constants)
        if "i" in form.saturating:
            yield _saturate("{i}", "3", "4")
        yield Step("str {u}, {at_i}", advance=4)
    if "leak" in constants:
        yield Step("add {u}, {leak}")

    if form.marks_spikes:
        yield Step("adds {v}, {v}, {v}\nit vs\nsubvs {u}, {u}, {drop}\nsmmlar {u}, {v}, {decay}, {u}")
    else:
        if firing.reset == "subtract_next":
            yield Step("cmp {v}, {threshold}\nit {reached}\nsub{reached} {u}, {u}, {drop}")
        elif firing.reset == "zero_deferred":
            yield Step("cmp {v}, {threshold}\nit {reached}\nmov{reached} {v}, {v_reset}")
        elif firing.reset == "zero_next":
            yield Step("cmp {v}, {threshold}")
        if not form.only_adds:
            yield _decay("{v}", "", constants)
        if firing.reset == "zero_next":
            yield Step("it {reached}\nmov{reached} {u}, {v_reset}")

    spike = "\n".join(_spike(form))
    yield Step("cmp {u}, {threshold}\nb{reached} {label}1f\n{label}2:", f"{{label}}1:\n{spike}\nb {{label}}2b")
    if "floor" in constants:
        yield Step("cmp {u}, {floor}\nit lt\nmovlt {u}, {floor}")
    if "v" in form.saturating and not form.saturates_on_spikes:
        yield _saturate("{v}", "5", "6")
    yield Step("str {u}, {at_v}", advance=4)


def _decay(value: str, prefix: str, constants: Collection[str]) -> Step:
    """Adds the decayed value to `{u}`, and leaves the condition flags alone."""
    name = next((name for name in (f"{prefix}decay", f"{prefix}loss") if name in constants), None)
    lines = [] if name == f"{prefix}decay" else [f"add {{u}}, {value}"]
    if name:
        lines += [f"add {value}, {value}", f"smmlar {{u}}, {value}, {{{name}}}, {{u}}"]
    return Step("\n".join(lines))


def _spike(form: Form) -> Iterator[str]:
    """For a membrane that has reached the threshold, before any reset that it still owes."""
    firing = form.firing
    if firing.reset == "subtract_guarded":
        # After a spike it fires again only if it is at the threshold without the drop.
        yield "ldr {v}, {at_v}\ncmp {v}, {threshold}"
        yield "ite {reached}\nsub{reached} {v}, {u}, {drop}\nmov{below} {v}, {u}"
        yield "cmp {v}, {threshold}\nb{below} {label}2b"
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
    test = f"add {spare}, {{u}}, {{span}}\ncmp {spare}, {{span}}, lsl #1\nbhi {{label}}{there}f\n{{label}}{back}:"
    limit = "cmp {u}, #0\nite lt\nrsblt {u}, {span}, #0\nmovge {u}, {span}"
    return Step(test, f"{{label}}{there}:\n{_flag(spare, Flag.STATE_RANGE)}\n{limit}\nb {{label}}{back}b")


def _flag(spare: str, flag: Flag) -> str:
    return f"mov {spare}, #{flag.value}\nstrb {spare}, [sp, #{FLAG_BYTES[flag]}]"
