"""A spectrum's kernels for cores with the DSP extension, whose SMULW is the `half_product` of the portable ones."""

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Value, asr, lsl
from ntc.ops.encoders.spectrum import BandEnergies, FftPasses, WindowPass

Point = tuple[Value, Value]
POINT = 8  # bytes
TWIDDLES = 12  # bytes for a butterfly


def write_window(k: WindowPass, a: Assembler) -> None:
    values, samples, window, place = a.arguments("values", "samples", "window", "place")
    shift = _spare_bits(k, a, samples)
    gain, half = a.lsl(a.constant(1), shift, to="gain"), k.fft.first_radix // 2

    def operands(sample: int) -> list[tuple[Value, Value]]:
        weights, both = _load(a, window, 4 * sample), a.load(Address(samples, 2 * sample))
        return [(weights[0], a.smulbb(both, gain)), (weights[1], a.smultb(both, gain))]

    def joined(q: int) -> list[Point]:
        """The sum and the difference of two weighted points."""
        one = [a.smulwb(*part) for part in operands(k.fft.first_samples[q][0])]
        other = operands(k.fft.first_samples[q + half][0])
        re, im = (a.smlawb(*part, product) for part, product in zip(other, one, strict=True))
        return [(re, im), (a.rsb(re, lsl(one[0], 1)), a.rsb(im, lsl(one[1], 1)))]

    with a.until(place, a.add(place, 2 * k.fft.first_count, to="end"), remark="for each butterfly"), a.bursts():
        at = a.load(Address(place, advance=2), "ldrh")
        results = [point for q in range(half) for point in joined(q)]
        to = a.add(values, lsl(at, 2), to="its results")
        a.add(samples, 4, to=samples)
        a.add(window, POINT, to=window)
        if half == 1:
            for q, point in enumerate(results):
                _store(a, point, to, q * POINT)
        else:
            _finish(a, results, to, POINT)
    a.ret(shift)


def _spare_bits(k: WindowPass, a: Assembler, samples: Value) -> Value:
    """A sample fills its type once its top two bits differ. The bit that crosses between halves is too low to count."""
    changes, at = a.constant(k.least << 1, "where neighbouring bits differ"), a.mov(samples)
    with a.until(at, a.add(at, 2 * k.fft.size)):
        for word in a.load_words(at, 8, advance=True):
            a.orr(changes, a.eor(word, lsl(word, 1)), to=changes)
    return a.clz(a.orr(changes, lsl(changes, 16)), to="shift")


def write_passes(k: FftPasses, a: Assembler) -> None:
    values, twiddle = a.arguments("values", "twiddle")
    whole = k.fft.points * POINT
    for span in k.fft.spans:
        gap, groups = span * POINT, k.fft.points // span // 4
        a.remark(f"joins transforms of {span} points in fours")
        at = a.mov(values, to="the butterfly's first point")
        # The longer of the two loops is the inner one.
        if groups > span:
            with a.count_down(a.constant(span)):
                with a.until(at, a.add(at, whole)):
                    _butterfly(a, at, twiddle, gap)
                    a.add(at, 4 * gap, to=at)
                a.sub(at, whole - POINT, to=at)
                a.add(twiddle, TWIDDLES, to=twiddle)
        else:
            with a.count_down(a.constant(groups)):
                with a.until(at, a.add(at, gap)):
                    _butterfly(a, at, twiddle, gap)
                    a.add(at, POINT, to=at)
                    a.add(twiddle, TWIDDLES, to=twiddle)
                a.add(at, 3 * gap, to=at)
                a.sub(twiddle, span * TWIDDLES, to=twiddle)
            a.add(twiddle, span * TWIDDLES, to=twiddle)
    _untangle(a, values, a.add(values, whole, to="the mirrored point"), twiddle, len(k.fft.last_twiddles))


def write_energies(k: BandEnergies, a: Assembler) -> None:
    energies, bins, runs, roots = a.arguments("energies", "bins", "runs", "roots")
    with a.count_down(a.constant(k.bands), remark="for each band"):
        first, pairs = (a.load(Address(runs, advance=2), "ldrh") for _ in range(2))
        at, low, high = a.add(bins, lsl(first, 3)), a.constant(0), a.constant(0)
        with a.loop(k.longest, "for each two bins", k.total) as head:
            parts, two = a.load_words(at, 4, advance=True), a.load(Address(roots, advance=4))
            for part, product in zip(parts, (a.smulwb, a.smulwb, a.smulwt, a.smulwt), strict=True):
                weighted = product(part, two)
                a.smlal(low, high, weighted, weighted)
            a.subs(pairs, 1, to=pairs)
            a.branch(head, "ne")
        a.store_words([low, high], energies)


def _load(a: Assembler, base: Value, offset: int = 0) -> Point:
    return a.load(Address(base, offset)), a.load(Address(base, offset + 4))


def _store(a: Assembler, point: Point, base: Value, offset: int = 0) -> None:
    a.store(point[0], Address(base, offset))
    a.store(point[1], Address(base, offset + 4))


def _turned(a: Assembler, point: Point, twiddle: Value, plus: Point | None = None) -> Point:
    x, y = point
    re, im = (a.smlawb(part, twiddle, plus[n]) if plus else a.smulwb(part, twiddle) for n, part in enumerate(point))
    return a.smlawt(y, twiddle, re), a.sub(im, a.smulwt(x, twiddle))


def _butterfly(a: Assembler, at: Value, twiddle: Value, gap: int) -> None:
    def loaded(q: int) -> tuple[Point, Value]:
        return _load(a, at, q * gap), a.load(Address(twiddle, 4 * (q - 1)))

    second, fourth = loaded(1), loaded(3)
    turned = _turned(a, *second)
    odd_sum = _turned(a, *fourth, plus=turned)
    odd_difference = a.rsb(odd_sum[0], lsl(turned[0], 1)), a.rsb(odd_sum[1], lsl(turned[1], 1))
    third, (re, im) = loaded(2), _load(a, at)
    x, y = _turned(a, *third)
    even_sum, even_difference = (
        (a.add(x, asr(re, 1)), a.add(y, asr(im, 1))),
        (a.rsb(x, asr(re, 1)), a.rsb(y, asr(im, 1))),
    )
    _finish(a, [even_sum, even_difference, odd_sum, odd_difference], at, gap)


def _finish(a: Assembler, halves: list[Point], to: Value, gap: int) -> None:
    """Stores a butterfly's results, from the sum and the difference of its even points and of its odd ones."""
    even_sum, even_difference, odd_sum, odd_difference = halves
    for part in range(2):
        a.store(a.add(even_sum[part], odd_sum[part]), Address(to, 4 * part))
        a.store(a.sub(even_sum[part], odd_sum[part]), Address(to, 2 * gap + 4 * part))
    for part, (added, taken) in enumerate([(1, 3), (3, 1)]):
        a.store(a.add(even_difference[part], odd_difference[1 - part]), Address(to, added * gap + 4 * part))
        a.store(a.sub(even_difference[part], odd_difference[1 - part]), Address(to, taken * gap + 4 * part))


def _untangle(a: Assembler, low: Value, high: Value, twiddle: Value, count: int) -> None:
    _store(a, _load(a, low), high)
    with a.until(twiddle, a.add(twiddle, 4 * count, to="end"), remark="from the even and odd samples to the whole"):
        one, other, turn = _load(a, low), _load(a, high), a.load(Address(twiddle, advance=4))
        even_re, even_im = a.add(one[0], other[0]), a.sub(one[1], other[1])
        re, im = _turned(a, (a.add(one[1], other[1]), a.sub(other[0], one[0])), turn)
        a.store(a.sub(im, asr(even_im, 1)), Address(high, 4))
        a.store(a.rsb(re, asr(even_re, 1)), Address(high, advance=-POINT))
        a.store(a.add(im, asr(even_im, 1)), Address(low, 4))
        a.store(a.add(re, asr(even_re, 1)), Address(low, advance=POINT))
