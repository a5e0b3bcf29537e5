"""How long the tools take on this computer, in CPU time: starting, compiling, and the host engine beside snnTorch."""

import importlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ntc.build.host import load_shared
from ntc.codegen.context import Context
from ntc.engines.host import HostEngine
from ntc.frontend.load import Model, load
from ntc.ir.arrays import Array
from ntc.ops.neurons.model import Neurons
from ntc.targets import load_target
from speed.workloads import ROOT, net_file

NAME = "snntorch_mnist_rate"
RUNS = 3  # the median counts
SAME_CLASS_MIN = 0.99


def report() -> str:
    net = net_file(NAME, ROOT / "tests/models" / NAME / "model.nir", 16)
    with tempfile.TemporaryDirectory() as scratch:
        lines = [
            f"ntc --help: {_command('--help'):.2f} s",
            f"ntc compile of {NAME}, warm: {_command('compile', str(net), '-o', scratch):.2f} s",
        ]
    model = load(net)
    assert model.data is not None
    inputs = model.data.inputs
    engine = HostEngine(load_shared(Context.of(model.program, load_target("host"))))

    def in_c(batch: int) -> Array:
        engine.max_batch, counts = batch, np.zeros((len(inputs), model.program[model.program.output].size))
        for samples, _, outputs in engine.steps(inputs):
            counts[samples] += outputs
        return counts

    theirs, wanted = _timed(_in_snntorch(model, inputs))
    steps = inputs.shape[0] * inputs.shape[1]
    lines.append(f"snnTorch, one thread, batch size 1: {theirs / steps * 1e6:.1f} us a step")
    for how, batch in (("as `ntc run` calls it", HostEngine.max_batch), ("called from Python for each step", 1)):
        ours, counts = _timed(lambda batch=batch: in_c(batch))  # type: ignore[misc]
        if np.mean(counts.argmax(axis=1) == wanted.argmax(axis=1)) < SAME_CLASS_MIN:
            raise SystemExit("the host engine and snnTorch choose different classes")
        lines.append(f"host C engine, {how}: {ours / steps * 1e6:.1f} us a step, {theirs / ours:.1f} times as fast")
    return "\n".join([f"CPU time, the median of {RUNS} runs", *lines])


def _command(*arguments: str) -> float:
    """With all that it starts, after a first run that fills the caches."""
    used = []
    for _ in range(RUNS + 1):
        subprocess.run([sys.executable, "-m", "ntc", *arguments], check=True, capture_output=True)
        used.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    return float(np.median(np.diff(used)))


def _timed(run: Callable[[], Array]) -> tuple[float, Array]:
    seconds = []
    for _ in range(RUNS):
        start = time.process_time()
        result = run()
        seconds.append(time.process_time() - start)
    return statistics.median(seconds), result


def _in_snntorch(model: Model, inputs: Array) -> Callable[[], Array]:
    """Gives the spike counts of each sample."""
    torch, snn = (importlib.import_module(name) for name in ("torch", "snntorch"))  # nothing else needs them
    torch.set_num_threads(1)
    layers: list[tuple[Any, Any]] = []
    for layer in (layer for layer in model.graph.layers if isinstance(layer, Neurons)):
        weights = layer.synapses[0].scaled(layer.gain).weights
        linear = torch.nn.Linear(*weights.shape[::-1])
        linear.weight.data, linear.bias.data = (torch.tensor(v).float() for v in (weights, layer.bias * layer.gain))
        layers.append((linear, snn.Leaky(beta=float(layer.decay[0]), threshold=float(layer.threshold[0]))))
    samples = torch.tensor(inputs).float()[:, :, None]

    def sample_counts(sample: Any) -> Any:
        membranes, counts = [neurons.reset_mem() for _, neurons in layers], 0
        for x in sample:
            for index, (linear, neurons) in enumerate(layers):
                x, membranes[index] = neurons(linear(x), membranes[index])
            counts = counts + x
        return counts

    def run() -> Array:
        with torch.inference_mode():
            return np.vstack([sample_counts(sample).numpy() for sample in samples])

    return run
