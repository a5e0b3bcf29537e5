"""One neuron's update in Thumb-2 with the DSP extension: the twin of the loop in `ops/neurons.c.j2`.

The first sum's register gathers the new membrane, `{u}`. The register of a variable is free for other work once the
variable has decayed. Every addition may wrap, as the range analysis has proved that the total fits.
"""

from collections.abc import Collection, Iterator, Sequence

from ntc.ir.program import Flag
from ntc.ops.neurons.bounds import Bounds, IntParameters
from ntc.ops.neurons.rules import Firing
from ntc.ops.neurons.schedule import Step
from ntc.ops.synapses.layout import SynapsesInC

FLAG_BYTES = {Flag.STATE_RANGE: 0, Flag.SPIKE_LIMIT: 1}  # each has a byte at the top of the stack


def neuron_steps(
    p: IntParameters, bounds: Bounds, plans: Sequence[SynapsesInC], constants: Collection[str], marks_spikes: bool
) -> Iterator[Step]:
    assert p.firing
    u = f"{{sum{plans[0].tag}}}"
    for step in (*_input(plans, constants), *_dynamics(p.firing, bounds, constants, marks_spikes)):
        yield Step(step.code.replace("{u}", u), step.aside.replace("{u}", u), step.advance)


def _input(plans: Sequence[SynapsesInC], constants: Collection[str]) -> Iterator[Step]:
    bias = "bias" in constants
    for synapses in plans:
        total, scale, high = (f"{{{name}{synapses.tag}}}" for name in ("sum", "scale", "spare"))
        first = synapses is plans[0]
        if shift := synapses.synapses.shift:
            low = f"lsrs {total}, {total}, #{shift}\nadc {total}, {total}, {high}, lsl #{32 - shift}"  # the carry rounds
            yield Step(f"smull {total}, {high}, {total}, {scale}\n{low}" + ("" if first else f"\nadd {{u}}, {total}"))
        elif first and len(plans) == 1 and bias:
            yield Step(f"mla {{u}}, {total}, {scale}, {{bias}}")
            bias = False
        else:
            yield Step(f"mul {{u}}, {total}, {scale}" if first else f"mla {{u}}, {total}, {scale}, {{u}}")
    if bias:
        yield Step("add {u}, {bias}")


def _dynamics(firing: Firing, bounds: Bounds, constants: Collection[str], marks_spikes: bool) -> Iterator[Step]:
    if "i" in bounds.variables:
        yield _decay("{i}", "synapse_", constants)
        if "i" in bounds.saturating:
            yield _saturate("{i}", "3", "4")
        yield Step("str {u}, {at_i}", advance=4)
    if "leak" in constants:
        yield Step("add {u}, {leak}")

    if marks_spikes:
        yield Step("adds {v}, {v}, {v}\nit vs\nsubvs {u}, {u}, {drop}\nsmmlar {u}, {v}, {decay}, {u}")
    else:
        if firing.reset == "subtract_next":
            yield Step("cmp {v}, {threshold}\nit ge\nsubge {u}, {u}, {drop}")
        elif firing.reset == "zero_deferred":
            yield Step("cmp {v}, {threshold}\nit ge\nmovge {v}, {v_reset}")
        elif firing.reset == "zero_next":
            yield Step("cmp {v}, {threshold}")
        yield _decay("{v}", "", constants)
        if firing.reset == "zero_next":
            yield Step("it ge\nmovge {u}, {v_reset}")

    spike = "\n".join(_spike(firing, "spikes" in bounds.saturating, marks_spikes))
    yield Step("cmp {u}, {threshold}\nbge {label}1f\n{label}2:", f"{{label}}1:\n{spike}\nb {{label}}2b")
    if "floor" in constants:
        yield Step("cmp {u}, {floor}\nit lt\nmovlt {u}, {floor}")
    if "v" in bounds.saturating:
        yield _saturate("{v}", "5", "6")
    yield Step("str {u}, {at_v}", advance=4)


def _decay(value: str, prefix: str, constants: Collection[str]) -> Step:
    """Adds the decayed value to `{u}`, and leaves the condition flags alone."""
    name = next((name for name in (f"{prefix}decay", f"{prefix}loss") if name in constants), None)
    lines = [] if name == f"{prefix}decay" else [f"add {{u}}, {value}"]
    if name:
        lines += [f"add {value}, {value}", f"smmlar {{u}}, {value}, {{{name}}}, {{u}}"]
    return Step("\n".join(lines))


def _spike(firing: Firing, limited: bool, marks_spikes: bool) -> Iterator[str]:
    """For a membrane that has reached the threshold, before any reset that it still owes."""
    if firing.reset == "subtract_guarded":
        # After a spike it fires again only if it is at the threshold without the drop.
        yield "ldr {v}, {at_v}\ncmp {v}, {threshold}\nite ge\nsubge {v}, {u}, {drop}\nmovlt {v}, {u}"
        yield "cmp {v}, {threshold}\nblt {label}2b"
    yield "add {v}, {j}, #{k}\nstrh {v}, [{next}], #2"
    if firing.multi_spike:
        yield "sdiv {v}, {u}, {drop}"
        if limited:
            yield "cmp {v}, {max_spikes}\nble {label}7f"
            yield _flag("{v}", Flag.SPIKE_LIMIT) + "\nmov {v}, {max_spikes}\n{label}7:"
        yield "strh {v}, [{next}], #2"
    if firing.reset == "zero":
        yield "mov {u}, {v_reset}"
    elif firing.reset in ("subtract", "subtract_guarded"):
        yield "mls {u}, {v}, {drop}, {u}" if firing.multi_spike else "sub {u}, {u}, {drop}"
    elif marks_spikes:
        yield "eor {u}, {u}, #0x80000000"


def _saturate(spare: str, there: str, back: str) -> Step:
    test = f"add {spare}, {{u}}, {{span}}\ncmp {spare}, {{span}}, lsl #1\nbhi {{label}}{there}f\n{{label}}{back}:"
    limit = "cmp {u}, #0\nite lt\nrsblt {u}, {span}, #0\nmovge {u}, {span}"
    return Step(test, f"{{label}}{there}:\n{_flag(spare, Flag.STATE_RANGE)}\n{limit}\nb {{label}}{back}b")


def _flag(spare: str, flag: Flag) -> str:
    return f"mov {spare}, #{flag.value}\nstrb {spare}, [sp, #{FLAG_BYTES[flag]}]"
