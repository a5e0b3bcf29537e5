"""One network: drawn from a seed, built for one target, and compared with the integer model in every state word."""

import contextlib
import itertools
import json
import math
import tempfile
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ntc.backend.tuning import Optimize
from ntc.board_files import default_board
from ntc.build import firmware
from ntc.build.host import load_sources
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.cost.bound import cycle_bound
from ntc.engines.base import IntegerEngine
from ntc.engines.board import on_qemu, on_virtual_board
from ntc.engines.host import HostEngine
from ntc.errors import NtcError
from ntc.frontend.load import Model, load
from ntc.ir.arrays import Array
from ntc.ir.program import Program
from ntc.ir.traffic import Traffic
from ntc.ops.cells.integer import IntCells
from ntc.passes.memory import SPARE_BYTES, plan_memory
from ntc.passes.traffic import tell_synapses
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs
from ntc_hil.virtual.machine import CORES
from soak import other_cores
from soak.entries import ARRAYS, ENCODERS, KNOWN, LAYERS, SIZES, Draft, Keys, encoded

STEPS = 8  # of each of five samples
SPIKING = ("lif", "cubalif", "if", "cell")  # most models are made of these, and most kernels are for them
IN_IMAGES = (*SPIKING, "lif", "if", "if", "li", "li", "li", "alif", "maxpool", "maxpool", "sumpool", "sumpool")
WEIGHTS_MAX = 500_000  # a convolution whose gain varies within a channel has a filter for each neuron
IMAGE_EVERY = 5  # seeds, of which one is a convolutional network
# The M7 and the M33 run the M4's kernels. The M55 needs QEMU, which is slow to start.
TARGETS = {"host": 8, "cortex-m0plus": 32, "cortex-m3": 17, "cortex-m4": 32, "cortex-m7": 5, "cortex-m33": 5}
TARGETS |= {"cortex-m55": 1}
INPUTS: list[Keys] = [
    *[{"kind": "binary"}] * 3,
    {"kind": "signed"},
    {"kind": "count", "range": [0, 9]},
    {"kind": "count", "range": [0, 300]},
    {"kind": "analog", "range": [-2.5, 4]},
    {"kind": "analog", "range": [0, 1]},
    {"kind": "integer", "range": [-2048, 4095]},
]


@dataclass(frozen=True)
class Outcome:
    seed: int
    target: str
    features: frozenset[str]  # its types of layer and encoder, and its widths
    refused: int  # drafts that ntc turned down before this one
    fault: str | None


def _draft(random: np.random.Generator, images: bool) -> tuple[Keys, Draft]:
    d = Draft(random)
    d.sizes["input"] = d.pick([*SIZES, 96, 144, 300])
    if images:
        d.images[0] = [d.whole(1, 4), d.pick([1, 2, 5, 8, 9, 12]), d.pick([1, 3, 4, 7, 8, 10, 16, 17, 32, 34, 70])]
        d.sizes["input"] = math.prod(d.images[0])
    source = d.pick(INPUTS)
    peak = source.get("range", [0, 1])[1]
    encoder = d.pick([None, d.pick(ENCODERS)]) if "range" in source and not images else None
    d.peak, layers = 1 if encoder else peak, []
    for name in "abcde"[: d.whole(1, 5 if images else 3)]:
        kind = d.pick(IN_IMAGES if images else [*LAYERS, *SPIKING * 3])
        keys, d.sizes[name] = LAYERS[kind](d, kind)
        layers.append({"name": name, "type": kind, **keys})
    size, bits = d.sizes["input"], d.pick([4, 8, 8, 16, 16, 32])
    net: Keys = {"input": {"size": size, **source}, "precision": {"weights": bits}, "layers": layers}
    if any(entry["type"] == "cutoff" for entry in layers):
        net["latency"] = 3
    if encoder:
        net |= encoded(d, encoder, net["input"])
    net["precision"]["state"] = d.pick([16, 32, 32])
    for entry in (entry for entry in layers if "precision" in entry):
        entry["precision"] |= d.some(state=d.pick([16, 32]))
    if d.random.random() < 0.1:
        rest = d.some(smooth=d.whole(2, 5), hold_off=d.whole(1, 3), margin=d.real(0.01, 0.4), background=0)
        net["detector"] = {"threshold": d.real(-0.2, 0.6), **rest}
    return net, d


def _write_known(path: Path, source: Keys, random: np.random.Generator) -> None:
    """Samples of two classes, which leaves the third spare."""
    low, high = source.get("range", [-1 if source["kind"] == "signed" else 0, 1])
    inputs = random.uniform(low, high, (12, STEPS, source["size"]))
    np.savez(path, inputs=inputs if source["kind"] == "analog" else np.rint(inputs), labels=np.arange(12) % 2)


def with_any_plan(model: Model, random: np.random.Generator) -> Program:
    """Planned for made-up data and RAM. The plan decides what is kept and what may overflow, and must change no bit."""
    share = random.choice([0.01, 0.5])
    changed, load = random.choice([0, 0.1, 0.1, 2]), random.choice([1, 1, 50])

    def traffic(layer: str) -> Traffic:
        events = math.ceil(share * model.program[layer].size)
        return Traffic(*np.ceil([[events], [changed * events], [load * events]]).astype(np.int64))

    graph = replace(model.graph, traffic=traffic)
    return plan_memory(tell_synapses(model.program, graph), graph, int(random.choice([0, SPARE_BYTES, 10**6])))


def write_network(seed: int, folder: Path) -> tuple[Model, Keys, int]:
    """The first draft that ntc accepts, and how many it refused."""
    folder.mkdir(parents=True, exist_ok=True)
    for refused in itertools.count():
        net, draft = _draft(np.random.default_rng([seed, refused]), seed % IMAGE_EVERY == IMAGE_EVERY - 1)
        text = json.dumps(net, indent=1)
        np.savez(folder / ARRAYS, allow_pickle=False, **{k: v for k, v in draft.arrays.items() if f':{k}"' in text})
        (folder / "net.yaml").write_text(text)
        if KNOWN in text:
            _write_known(folder / KNOWN, net["input"], draft.random)
        with contextlib.suppress(NtcError):
            model = load(folder / "net.yaml")
            cells = (layer for layer in model.program.layers if isinstance(layer, IntCells))
            if sum(group.weights.size for layer in cells for group in layer.synapses) <= WEIGHTS_MAX:
                break
    return model, net, refused


def first_fault(context: Context, inputs: Array) -> str | None:
    """A difference from the integer model, or a step that takes more cycles than its bound."""
    library, core = render_library(context), context.target.name
    if not context.target.firmware:
        return _difference(HostEngine(load_sources(context, library)), inputs)
    elf, machine = firmware.link(context, library), default_board(context.target).qemu
    if core not in CORES and machine is not None:
        with on_qemu(context.program, machine, elf) as board:
            return _difference(board, inputs)
    with on_virtual_board(context.program, core, elf) as board:
        difference = _difference(board, inputs)
    bound, worst = cycle_bound(context, library, elf).cycles, max(filter(None, board.cycles), default=0)
    return difference or (f"a step took {worst} cycles, and the bound is {bound}" if bound and worst > bound else None)


def _difference(engine: IntegerEngine, inputs: Array) -> str | None:
    exactness = compare_exactly(engine, inputs)
    return None if exactness.ok else str(exactness)


def run(seed: int, keep: Path | None = None, core: str | None = None) -> Outcome:
    """`core` is one of `other_cores.CORES`, in place of a target drawn from the seed."""
    random = np.random.default_rng(seed)
    target = core or str(random.choice([name for name, share in TARGETS.items() for _ in range(share)]))
    optimize: Optimize = "size" if random.random() < 0.2 else "speed"
    features, refused, fault = {f"--optimize {optimize}"}, 0, None
    try:
        with tempfile.TemporaryDirectory() as scratch:
            model, net, refused = write_network(seed, keep or Path(scratch))
        features |= {entry["type"] for entry in (*net["layers"], *net.get("encoder", ()))}
        weighted = (layer for layer in model.graph.layers if layer.weight_count)
        features |= {f"{getattr(layer, 'weight_bits', 0)}-bit weights" for layer in weighted}
        features |= {"16-bit state" for layer in model.graph.layers if getattr(layer, "state_bits", 0) == 16}
        features |= {"convolution" for entry in net["layers"] if "convolution" in entry}
        inputs = stress_inputs(model.graph, STEPS)
        program = model.program
        if program.images:
            program, inputs[:, 1::3] = with_any_plan(model, random), inputs[:, ::3]
        out_of_range = random.choice([-1e9, 0, 1e9], (1, *inputs.shape[1:]))
        inputs = np.concatenate([inputs, out_of_range])
        context = Context.of(program, load_target("host" if core else target), optimize=optimize)
        fault = (
            other_cores.first_fault(context, other_cores.CORES[core], inputs) if core else first_fault(context, inputs)
        )
    except other_cores.TooLargeError:
        return Outcome(seed, f"too large for {target}", frozenset(), refused, None)
    except Exception:  # a crash is a finding, and must not end the soak
        fault = traceback.format_exc(limit=-3)
    return Outcome(seed, target, frozenset(features), refused, fault)
