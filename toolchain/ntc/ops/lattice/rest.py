"""Tells which nodes move, and so may teach the slow estimator. The C twin is `lattice/rest.j2`.

A node at rest gives one sample over and over, which would replace its law. The test reads the raw observations, since
the windows go on moving long after them. It compares their movement with their own steps, so it needs no unit and
nothing learned. The same lines serve floats and codes.
"""

import numpy as np

from ntc.ir.arrays import Array, State
from ntc.ops.lattice.topology import Topology

WATCHED = {
    "last": "observation",
    "quick": "its average, four times as quick as the next",
    "steady": "its average over 2^rest_shift steps",
    "anchor": "where it was when the node last learned, jumped or stopped",
    "pace": "the largest step around a node, averaged over twice as long",
    "bar": "what counts as movement around a node; it fades half as fast as `steady`",
    "stirring": "steps with travel above a quarter of the bar, less those without",
    "miss": "the prediction's largest error, which fades likewise",
}


def _down(values: Array, bits: int) -> Array:
    return values >> bits if values.dtype.kind == "i" else values / 2**bits


def _around(links: Topology, values: Array) -> Array:
    """The largest size at each node and its neighbours."""
    largest = abs(values)
    for peers in links.peers:
        others = abs(values[:, links.neighbour[peers.links]]).max(axis=2)
        largest[:, peers.nodes] = np.maximum(largest[:, peers.nodes], others)
    return largest


def watched(
    links: Topology,
    shift: int,
    state: State,
    observed: Array,
    error: Array,
    jolt: Array,
    grain: Array | int,
    due: Array,
) -> tuple[State, Array]:
    """The new WATCHED, and which nodes move.

    `error` is the prediction's, and `jolt` is what the observation's last step added to the target. `grain` is the
    least change of an observation. `due` says that the slow estimator takes a sample.
    """
    last, quick, steady, anchor = (np.where(state["started"], state[name], observed) for name in list(WATCHED)[:4])
    quick, steady = quick + _down(observed - quick, shift - 2), steady + _down(observed - steady, shift)
    step, lead, travel = (_around(links, each) for each in (observed - last, observed - quick, quick - steady))
    bar, miss = (state[name] - _down(state[name], shift + 1) for name in ("bar", "miss"))
    surprised = _down(abs(error), 2) > miss
    bar, miss = np.maximum(bar, grain * (4 << shift)), np.maximum(miss, abs(error))
    pace = state["pace"] + _down(step - state["pace"], shift + 1)

    # For white noise the bar is eight standard deviations of the travel, or more.
    # After a jump or a stop, the bar is put above the travel that is left, which fades faster.
    jumped = (_down(step, 2) > bar) | surprised
    bar = np.maximum(bar, np.where(jumped, 2 * step, pace + _down(pace, 2)))
    bar = np.maximum(bar, np.where(_down(step, 2) > pace, step, 0))  # as after a start, until the pace is known
    stirs = travel > _down(bar, 2)
    faint = stirs & (state["stirring"] > 6 << shift)  # a signal too small for the bar, which lasts as noise does not
    travels = (travel > bar) | faint
    stopped = travels & (lead < _down(travel, 3))
    bar = np.where(stopped, np.maximum(bar, travel + _down(travel, 2)), bar)
    stirring = np.where(jumped | stopped, 0, np.clip(state["stirring"] + 2 * stirs - 1, 0, 8 << shift))
    drifted = _down(abs(steady - anchor), 2) > bar  # too slowly to show as travel
    explained = _down(abs(jolt), 2) > miss  # a signal as quick as noise, which the law predicts
    stuck = (step < _down(pace, 2)) & (abs(error) > _down(miss, 1))  # a stop against the law, before `lead` shows it
    moving = ~(jumped | stopped | stuck) & (travels | drifted | explained)
    # A peak of noise can pass for a jump, and would be a poor anchor. So it follows `quick` until the bar is down.
    anchor = np.where(_down(bar, 1) > pace, quick, np.where(stopped | (due & moving), observed, anchor))
    return dict(zip(WATCHED, (observed, quick, steady, anchor, pace, bar, stirring, miss), strict=True)), moving


def only_at(nodes: Array, links: Topology, old: State, new: State) -> State:
    """An estimator's moments, scales and coefficients: the new ones at the chosen nodes, and the old ones elsewhere."""
    counts = (links.moment_counts, np.ones_like(links.degrees), links.degrees)
    return {
        name: np.where(np.repeat(nodes, count, axis=1), values, old[name])
        for (name, values), count in zip(new.items(), counts, strict=True)
    }
