"""The kernel for a few analog values, in Thumb-2 with the DSP extension. SMLAD takes two sources at once."""

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Value, ror
from ntc.backend.synapses.few import FewKernel

PAIRS_BESIDE_THE_END = 5  # more of them leave no register for the end of the sums


def write(k: FewKernel, a: Assembler) -> None:
    sums, weights, values = a.arguments("sums", "weights", "values")
    end = a.add(sums, k.size * k.sum_bits // 8, to="the end of the sums")
    kept_end = end if k.pairs <= PAIRS_BESIDE_THE_END else a.stacked(end)
    pairs = [a.load(Address(values, 4 * n), to="two values") for n in range(k.pairs)]
    with a.until(sums, kept_end, remark=f"{k.turn} neurons at a time"), a.bursts():
        for _ in range(k.turn // k.together):
            for word in (_short_sums if k.sum_bits == 32 else _long_sum)(k, a, weights, pairs):
                a.store(word, Address(sums, advance=4))


def _short_sums(k: FewKernel, a: Assembler, weights: Value, pairs: list[Value]) -> list[Value]:
    totals: list[Value] = []
    for pair in pairs:
        word = a.load(Address(weights, advance=4))
        for neuron in range(k.together):
            two = a.sxtb16(ror(word, 8 * neuron)) if k.weight_bits == 8 else word
            if pair is pairs[0]:
                totals.append(a.smuad(two, pair))
            else:
                totals[neuron] = a.smlad(two, pair, totals[neuron])
    return totals


def _long_sum(k: FewKernel, a: Assembler, weights: Value, pairs: list[Value]) -> list[Value]:
    low, high = a.constant(0), a.constant(0)
    for pair in pairs:
        a.smlald(low, high, a.load(Address(weights, advance=4)), pair)
    return [low, high]
