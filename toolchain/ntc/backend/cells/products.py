"""Rounded products in each instruction set. Every addition may wrap, as the total is proved to fit a word.

Where `total` is None, a function gives the product alone.
"""

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Value, lsl, lsr
from ntc.backend.cells.memory import Memory
from ntc.backend.synapses.plan import LANE_MAX, SynapsesInC
from ntc.ir.arrays import Ints
from ntc.ir.step import FACTOR_BITS
from ntc.ops.fixed import STATE_MAX


def add(a: Assembler, total: Value | None, value: Value) -> Value:
    return value if total is None else a.add(total, value)


def add_product(a: Assembler, total: Value | None, x: Value, y: Value) -> Value:
    if total is None or a.isa.thumb2:
        return a.mul(x, y) if total is None else a.mla(x, y, total)
    product = a.mul(x, y)
    return a.add(total := a.mov(total), product, to=total)  # in one register, so that no copy is left


def add_high_word(a: Assembler, total: Value | None, x: Value, y: Value) -> Value:
    """x * y / 2^32, in Thumb-2."""
    if a.isa.has("smmlar"):
        return a.smmulr(x, y) if total is None else a.smmlar(x, y, total)
    low, high = long_product(a, x, y)
    return a.add(add(a, total, high), lsr(low, 31))


def long_product(a: Assembler, x: Value, y: Value, mnemonic: str = "smull") -> tuple[Value, Value]:
    a.emit(mnemonic, x, y, to=(words := (Value(), Value())))
    return words


def shifted_down(a: Assembler, low: Value, high: Value, bits: int) -> Value:
    """Two words / 2^bits, in Thumb-2. The last bit shifted out is the carry, which rounds."""
    if bits == 32:
        return a.add(high, lsr(low, 31))
    return a.adc(a.lsrs(low, bits), lsl(high, 32 - bits)) if bits < 32 else a.adc(a.asrs(high, bits - 32), 0)


def add_current(a: Assembler, memory: Memory, total: Value | None, plan: SynapsesInC) -> Value:
    scales, shift = plan.synapses.scales, plan.synapses.shift
    if not shift and a.isa.has("smlabb") and (pairs := memory.pairs(plan)):
        halves = "tt" if memory.neuron % 2 else "bb"
        return a.emit(f"smul{halves}", *pairs) if total is None else a.emit(f"smla{halves}", *pairs, total)
    x = memory.sum(plan)
    if not shift:
        return add_product(a, total, x, memory.constant(scales))
    if not a.isa.thumb2:
        return _add_current_by_halves(a, memory, total, plan, x)
    scale = memory.constant(scales)
    if a.isa.has("smmlar") and plan.peak < 2 ** (shift - 1):  # so the sum has room to be raised
        return add_high_word(a, total, a.lsl(x, 32 - shift), scale)
    if plan.sum_bits < 64:
        return add(a, total, shifted_down(a, *long_product(a, x, scale), shift))
    upper = memory.sum(plan, word=1)
    low, high = long_product(a, x, scale, "umull")
    return add(a, total, shifted_down(a, low, a.mla(upper, scale, high), shift))


def _add_current_by_halves(a: Assembler, memory: Memory, total: Value | None, plan: SynapsesInC, x: Value) -> Value:
    scales, shift = plan.synapses.scales, plan.synapses.shift
    if plan.peak > STATE_MAX or shift <= 16:  # too much to take whole, so the bits above the shift go first
        wide = plan.sum_bits == 64
        upper = a.orr(a.lsl(memory.sum(plan, word=1), 32 - shift), lsr(x, shift)) if wide else a.asr(x, shift)
        total = add_product(a, total, upper, memory.constant(scales))
        x = a.lsr(a.lsl(x, 32 - shift), 32 - shift)
    if shift > 16:
        return (_add_short if plan.peak <= LANE_MAX else _add_by_halves)(a, memory, total, x, scales, shift)
    total = add_product(a, total, x, memory.constant(scales, "high", 16 - shift))
    return a.adc(total, a.lsrs(a.mul(x, memory.constant(scales, "low")), shift), to=total)


def add_fraction_in_thumb1(
    a: Assembler, memory: Memory, total: Value | None, x: Value, factor: Ints, short: bool
) -> Value:
    """`short` says that x fits 16 bits."""
    size = abs(int(factor[0]))
    if size.bit_count() > 1 or not 1 <= size < 2**FACTOR_BITS or (factor != factor[0]).any():
        return (_add_short if short else _add_by_halves)(a, memory, total, x, factor, FACTOR_BITS)
    total, x = a.mov(total or 0), x if factor[0] > 0 else a.rsb(x, 0)
    return a.adc(total, a.asrs(x, FACTOR_BITS + 1 - size.bit_length()), to=total)


def _add_short(a: Assembler, memory: Memory, total: Value | None, x: Value, factor: Ints, shift: int) -> Value:
    """As `_add_by_halves`, for an x that has no high half."""
    middle = a.mul(x, memory.constant(factor, "high"))
    if (factor & 0xFFFF).any():
        middle = a.add(middle, a.asr(a.mul(x, memory.constant(factor, "low")), 16))
    total = a.mov(total or 0)
    return a.adc(total, a.asrs(middle, shift - 16), to=total)


def _add_by_halves(a: Assembler, memory: Memory, total: Value | None, x: Value, factor: Ints, shift: int) -> Value:
    """x * factor / 2^shift, for |x| < 2^30 and shift > 16. Thumb-1 has no long multiply.

    The low half of x is taken as signed, so that the middle terms fit a word. The last bit shifted out of them rounds.
    """
    low = a.sxth(x)
    rest = a.sub(x, low)
    if not (factor & 0xFFFF).any():
        high = memory.constant(factor, "high")
        total, middle = add_product(a, total, a.asr(rest, shift - 16), high), a.mul(low, high)
    else:
        high = a.asr(rest, 16)
        total = add_product(a, total, memory.constant(factor, "high", 32 - shift), high)
        lower = a.mov(memory.constant(factor, "low"))
        middle = a.add(a.mul(high, lower), a.asr(a.mul(lower, low), 16))
        middle = a.add(a.mul(low, memory.constant(factor, "high")), middle)
    return a.adc(total, a.asrs(middle, shift - 16), to=total)
