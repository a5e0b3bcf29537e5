"""A node's slow coefficients from its moments, in floats or in `Real` numbers. The C twin is `conductances.j2`.

The fit. A node may also lose heat, say, to surroundings that nobody measures. Its law then has two more terms, a
constant and one in its own level, and a fit without them blames the neighbours. Each term costs precision, so it is
used only if it plainly lowers the error. The constant passes through the window like any signal.

The choice. Moments forget, so at rest they come to hold only noise, and their fit is worthless. A link's doubt is the
fit's error over the link's own movement: the square of how far that error could move the coefficient. The node keeps
the doubts at which it learned its law, and gives the law up only for a fit that is about as sure, or that has long
differed from it by more than all doubt. No level of noise is assumed, so a signal that was always faint is learned like
any other.
"""

from dataclasses import dataclass
from types import SimpleNamespace

from ntc.ops.estimators.factors import factor, solved
from ntc.ops.estimators.real import Member, Number, RealStruct, inverse, like, toward
from ntc.ops.estimators.triangles import at
from ntc.ops.lattice.topology import Topology

C = SimpleNamespace(  # Errors, movements, doubts and sizes are all squares.
    stall=2.0**-27,  # of a squared mean, over its share: twice what rounding can leave in it and in the weight
    plainly=1 / 4,  # of the error, that a term of the leak must explain
    chance=16,  # likewise, in samples' shares
    leeway=4,  # times its kept doubt, at which a link is still about as sure
    beyond=4,  # times all doubt
    patience=2,  # memories. The moments take a single jump, as of a stuck sensor, for movement for ln 5 of them.
    pace=4,  # times as fast as the moments forget, the law follows a fit that is about as sure
    pace_min=1 / 16,  # lest rounding stall it
    one=1,
    moving=1 / 4,  # of the links' movement, that this sample must show
    vague=2,  # times the law's size: a link with more doubt does not go with the target
    yields=1 / 4,  # of a kept doubt, in a memory. Moments fade faster, so a rest never catches up with it.
    sure=2,  # times all doubt, that the size of a determined law passes
)


def leaks_of(topology: Topology) -> RealStruct:
    """A node's channels are its links, its level and its target."""
    channels = 2 * len(topology.edges) + 2 * topology.nodes
    members = {
        "weight": Member("the mean square of the constant"),
        "means": Member("by channel: what the constant explains of it", channels),
        "with_level": Member("by channel: its covariance with the node's level", channels),
        "doubts": Member("by link and level: at which its term was learned, or 0", channels - topology.nodes),
        "disputes": Member("by node: memories for which a moving signal has gone against its law", topology.nodes),
    }
    return RealStruct("leaks", members, added=True)


@dataclass(frozen=True)
class Turn:
    """What all nodes share in one turn of the slow estimator."""

    rate: Number
    constant: Number  # the window of 1
    weight: Number
    share: Number  # of this sample in the means
    kept: Number  # the earlier samples' share of the weight, times the rate
    stall: Number  # what rounding can leave in the moments about a mean of 1
    settled: bool  # whether there are enough samples to judge a fit
    noise_gain: Number  # white noise's mean square in a regressor, over that in the target

    @staticmethod
    def next(leaks: SimpleNamespace, rate: Number, constant: Number, first_weight: Number, gain: Number) -> "Turn":
        faded = leaks.weight - leaks.weight * rate
        leaks.weight = faded + rate * constant * constant
        share = rate * inverse(leaks.weight)
        stall = inverse(share) * C.stall
        return Turn(rate, constant, leaks.weight, share, faded * share, stall, first_weight < leaks.weight, gain)


@dataclass(frozen=True)
class Node:
    index: int
    links: slice
    moments: list[Number]  # about 0: the lower triangle of its regressors and its target
    sample: list[Number]  # of its channels
    law: list[Number]
    ridge: Number  # the share of the regressors' trace that each gets
    floor: Number  # of the ridge
    rounding: Number  # of the moments


@dataclass(frozen=True)
class _Fit:
    law: list[Number]
    doubts: list[Number]  # of the links, and then of the level
    uses_level: bool
    moving: bool  # whether the movement in the moments goes on


def fitted(leaks: SimpleNamespace, turn: Turn, node: Node) -> tuple[list[Number], bool]:
    """The node's coefficients, and whether the recent data determines them. Moves its part of `leaks` on."""
    degree, zero = len(node.law), like(turn.rate, 0)
    own = slice(node.links.start + 2 * node.index, node.links.stop + 2 * node.index + 2)
    deviations = [value - mean * turn.constant for value, mean in zip(node.sample, leaks.means[own], strict=True)]
    move, level = turn.share * turn.constant, turn.kept * deviations[degree]
    leaks.means[own] = [mean + each * move for mean, each in zip(leaks.means[own], deviations, strict=True)]
    leaks.with_level[own] = [
        toward(product, zero, turn.rate) + level * each
        for product, each in zip(leaks.with_level[own], deviations, strict=True)
    ]
    if not any(abs(value) > 0 for value in node.sample[:degree]):  # level with its neighbours, it has nothing to learn
        return node.law, False
    movement = sum((each * each for each in deviations[:degree]), zero)
    fit = _fit(turn, node, leaks.means[own], leaks.with_level[own], movement)
    return _chosen(leaks, turn, node, fit)


def _fit(turn: Turn, node: Node, means: list[Number], with_level: list[Number], movement: Number) -> _Fit:
    level, target, zero = len(node.law), len(node.law) + 1, like(movement, 0)
    moments, about_zero = [], iter(node.moments)
    for row in range(target + 1):
        weighted = means[row] * turn.weight
        moments += [
            with_level[row + column - level] if level in (row, column) else next(about_zero) - weighted * means[column]
            for column in range(row + 1)
        ]
    trace = sum((moments[at(j, j)] for j in range(level)), zero)
    squares = sum((means[j] * means[j] for j in range(level)), means[target] * means[target])
    rounding = node.rounding + squares * turn.stall
    ridge = max(trace * node.ridge + node.floor, rounding)
    for j in range(target):
        moments[at(j, j)] += ridge
    factor(moments, means)

    error = max(moments[at(target, target)], zero) + rounding
    overs = [inverse(max(moments[at(j, j)], ridge)) for j in range(target)]
    penalty = sum((each * each for each in node.law), zero) * ridge  # evading the ridge is no gain
    bar, leak = error * max(turn.share * C.chance, like(zero, C.plainly)) + penalty, moments[at(target, level)]
    uses_level = turn.settled and bar < leak * leak * moments[at(level, level)]
    if not uses_level:
        # Without the constant too, the means are one more sample for the links to explain.
        constant = means[target] + leak * means[level]
        leverage = sum((means[j] * means[j] * overs[j] for j in range(level)), inverse(turn.weight))
        pull, moments[at(target, level)] = constant * inverse(leverage), zero
        if not (turn.settled and bar < pull * constant):
            for j in range(level):
                moments[at(target, j)] += pull * means[j] * overs[j]
    law = [zero] * target
    for j in reversed(range(target)):
        law[j] = solved(moments, law, j)
    return _Fit(law[:level], [error * over for over in overs], uses_level, trace * C.moving < movement)


def _chosen(leaks: SimpleNamespace, turn: Turn, node: Node, fit: _Fit) -> tuple[list[Number], bool]:
    """The law to keep, and whether the fit determines it."""
    own = slice(node.links.start + node.index, node.links.stop + node.index + 1)
    zero, doubts, kept = like(turn.rate, 0), fit.doubts, leaks.doubts[own]
    size = sum((new * new for new in fit.law), zero)
    change = sum(((new - old) * (new - old) for new, old in zip(fit.law, node.law, strict=True)), zero)
    of_links = sum(doubts[:-1], zero)
    of_all = of_links + doubts[-1]
    determined = turn.settled and of_all * C.sure < size
    shows_leak = determined and fit.uses_level

    # Noise alone fits a law of no size, however far that is from the kept one.
    evidence, doubt = min(change, size), of_all if fit.uses_level else of_links
    dispute = leaks.disputes[node.index]
    if fit.moving and doubt < evidence * C.vague:
        dispute += turn.share
    else:
        dispute = max(dispute - turn.share * C.yields, zero)
    refuted = dispute > C.patience and doubt * C.beyond < evidence
    if refuted or not (turn.settled and all(each > 0 for each in kept[:-1])):
        kept = [*(each if turn.settled else zero for each in doubts[:-1]), doubts[-1] if shows_leak else zero]
        leaks.doubts[own], leaks.disputes[node.index] = kept, zero
        return fit.law, determined

    bias = change * turn.noise_gain + C.one  # the more doubt, the more of the change could be the pull of noise
    as_sure = all(doubt * bias < each * C.leeway for doubt, each in zip(doubts, kept, strict=True) if each > 0)
    for j, doubt in enumerate(doubts):
        if not kept[j] > 0:  # the level's: it stops an edge from taking over a leak that the data no longer shows
            kept[j] = doubt if as_sure and shows_leak else zero
        elif doubt < kept[j]:
            kept[j] = toward(kept[j], doubt, turn.share) if as_sure else kept[j]
        elif fit.moving and (as_sure or doubt < size * C.vague):  # a signal that has become fainter for good
            kept[j] += kept[j] * turn.share * C.yields
    leaks.doubts[own], leaks.disputes[node.index] = kept, zero if as_sure else dispute
    if not as_sure:
        return node.law, False
    pace = min(max(turn.share * C.pace, like(zero, C.pace_min)), like(zero, C.one))
    return [toward(old, new, pace) for old, new in zip(node.law, fit.law, strict=True)], determined
