"""Whole trials on virtual boards, with a freeze at half time in some, beside dense float32 C on the M4's FPU.

python benchmarks/reservoirs cycles

Exits 1 unless every tick is bit-exact, each network fits 4 kB, and it takes at most half the cycles of the plain peer.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from compiled import model_of, print_head, print_row
from speed.builds import build

import ntc
from ntc.closed_loop.world_batch import world_seed
from ntc.commands.result import Result
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import OUT, Array, State
from ntc.ops.reservoirs.model import CONTROLS, WEIGHTS, Reservoir
from ntc.ops.reservoirs.sorn import Sorn
from ntc.worlds.find import built_in
from ntc_hil.virtual.machine import Machine
from reservoirs.blocks import PAIRS, TICKS, Pair
from reservoirs.plots import title

M4, M0 = "cortex-m4", "cortex-m0plus"
RAM_MAX, SHARE_MAX = 4000, 0.5
FLAGS = ("-O2", "-O3 -funroll-loops", "-O3 -funroll-loops -ffast-math")
PEER_TICKS = 100  # spread evenly over the trial


def layer_of(pair: Pair) -> dict[str, object]:
    return {"name": "brain", "type": pair[0], "preset": pair[1], "scale": 0.3, "seed": 1}


def on_board(pair: Pair, core: str, ticks: int, freeze: bool = False) -> Result:
    switches = [f"{control}=off@{ticks // 2}" for control in CONTROLS] if freeze else []
    with tempfile.TemporaryDirectory() as scratch:
        net = Path(scratch, "agent.yaml")
        net.write_text(json.dumps({"layers": [layer_of(pair)]}))
        result = ntc.loop(net, world=pair[1], port=f"sim://{core}", ticks=ticks, switches=switches)
    if not result.ok:
        raise SystemExit(str(result))
    return result


def _dense(layer: Reservoir, state: State, by_source: bool) -> dict[str, Array]:
    """The peer's arrays for the float model's state."""
    wiring = layer.wiring
    weights, edges = np.zeros((2, wiring.nodes, wiring.nodes))
    weights[wiring.sources, wiring.targets] = state[WEIGHTS][0, : wiring.edges]
    edges[wiring.sources, wiring.targets] = 1
    names = ("inhibition", "excitation", "inhibitory_thresholds")
    fixed = {name: getattr(layer, name) for name in names} if isinstance(layer, Sorn) else {"edges": edges}
    arrays = {name: values for name, values in state.items() if name not in (OUT, *CONTROLS)}
    arrays |= {**fixed, WEIGHTS: weights, "sensor_weights": layer.sensor_matrix.T}
    return {name: (values if by_source else values.T).astype(np.float32) for name, values in arrays.items()}


def peer_cycles(pair: Pair, ticks: int, flags: tuple[str, ...]) -> list[float]:
    """Of the plain and the skipping peer, each with its best flags. Every tick that is timed starts from the float
    model's state in a real trial, and must end in its next one."""
    graph = model_of(layers=[layer_of(pair)]).graph
    layer, engine, world = graph["brain"], FloatEngine(graph), built_in()[pair[1]]()
    assert isinstance(layer, Reservoir)
    engine.reset()
    sensors, samples = world.reset(seed=world_seed(0, 0, 0))[0], []
    for tick in range(ticks):
        before, action = engine.state()["brain"], engine.step(sensors[None])[0]
        if tick % -(-ticks // PEER_TICKS) == 0:
            samples.append((before, sensors, action, engine.state()["brain"]))
        sensors = world.step(action)[0]

    def cycles(skips: bool, flag: str) -> float:
        sizes = {"nodes": layer.wiring.nodes, "sensors": len(sensors)}
        elf = build("reservoir.c.j2", M4, flag.split(), floats=True, model=pair[0], layer=layer, skips=skips, **sizes)
        machine, total = Machine(M4, elf), 0
        source, sink, at = machine.allocate(4 * len(sensors)), machine.allocate(8), machine.symbols
        machine.write(at["effector_nodes"].address, layer.wiring.effectors.astype(np.uint8).tobytes())
        for start, inputs, outputs, end in samples:
            for name, values in _dense(layer, start, skips).items():
                machine.write(at[name].address, values.tobytes())
            machine.write(source, inputs.astype(np.float32).tobytes())
            total += machine.call("peer_step", source, sink)
            arrays = {at[name].address: values for name, values in _dense(layer, end, skips).items()}
            for address, wanted in {sink: outputs, **arrays}.items():
                got = np.frombuffer(machine.read(address, 4 * wanted.size), np.float32)
                np.testing.assert_allclose(got, wanted.ravel(), atol=1e-4)
        return total / len(samples)

    return [min(cycles(skips, flag) for flag in flags) for skips in (False, True)]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--ticks", type=int, help="cut each trial short, to try the script")
    ticks, misses = arguments.parse_args().ticks, 0
    print("Estimated cycles of all of NAME_step, as means over a trial. Every tick on a board was bit-exact.")
    print_head("Network", "RAM", "M4", "M4, most", "Plain float", "Skipping float", "M4, frozen at half time", "M0+")
    for pair in PAIRS:
        length = ticks or TICKS[pair[1]]
        m4, frozen, m0 = on_board(pair, M4, length), on_board(pair, M4, length, True), on_board(pair, M0, length)
        ours, peers = m4["cycles"]["mean"], peer_cycles(pair, length, FLAGS)
        misses += m4["ram_bytes"] > RAM_MAX or ours > SHARE_MAX * peers[0]
        print_row(
            title(pair),
            f"{m4['ram_bytes']:,} B",
            *(f"{count:,.0f}" for count in (ours, m4["cycles"]["max"])),
            *(f"{peer:,.0f} ({peer / ours:.1f}x)" for peer in peers),
            *(f"{run['cycles']['mean']:,.0f}" for run in (frozen, m0)),
        )
    raise SystemExit(bool(misses))


if __name__ == "__main__":
    main()
