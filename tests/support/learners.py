"""Small models that learn, and a C driver for them, for several test modules."""

import importlib
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, generated, tool, write
from ntc.build.host import load_shared
from ntc.codegen.inputs import pack_inputs
from ntc.engines.host import HostEngine
from ntc.engines.numpy_models import IntEngine
from ntc.files import write_all
from ntc.frontend.load import load
from ntc.verify.probes import made_up_checkpoints

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
HIDDEN = {
    "name": "hidden",
    "type": "lif",
    "reset": "subtract",
    "decay": 0.75,
    "weights": (np.arange(12 * 6).reshape(12, 6) * 37 % 23 / 16 - 0.5).tolist(),
}
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include "src/net.h"
int main(void)
{
    static net_input_t input[NET_INPUT_LENGTH];
    static net_output_t output[NET_OUTPUTS];
    static uint8_t checkpoint[NET_CHECKPOINT_BYTES];
    net_state_t *state = malloc(sizeof *state);
    net_init(state);
    if (fread(checkpoint, sizeof checkpoint, 1, stdin) != 1 || net_load(state, checkpoint, sizeof checkpoint)) return 1;
    for (int t = 0; fread(input, sizeof input, 1, stdin) == 1; t++) {
        net_step(state, input, output);
#ifdef NET_CLASSES
        if (t % 3 == 2) net_learn(state, t % NET_CLASSES);
#endif
    }
    net_save(state, checkpoint);
    fwrite(checkpoint, sizeof checkpoint, 1, stdout);
    free(state);
    return 0;
}
"""


def net(*layers, path="net.yaml", **keys):
    return Path(write(path, json.dumps({"name": "net", "layers": layers, **keys})))


def bank(synapses=5, **keys):
    return {"name": "bank", "type": "consolidation", "synapses": synapses, **keys}


def readout(**keys):
    return {"name": "head", "type": "readout", "classes": 3, "norm": 1, **keys}


def model(*layers, **keys):
    return load(net(*layers, **keys))


def in_c(program):
    return HostEngine(load_shared(generated(program, "host")[0]))


def lessons(samples, seed=0, steps=8):
    """Spikes on six inputs, of which each of three classes drives two harder."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=samples)
    rates = np.where(np.arange(6) // 2 == labels[:, None], 0.9, 0.1)
    return (random.random((samples, steps, 6)) < rates[:, None]).astype(np.uint8), labels


def taught(engine, inputs, labels):
    return np.array([outputs[0] for _, _, outputs in engine.steps_in_order(inputs, labels)])


def benchmark(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return importlib.import_module(name)


def build_with(program, driver, *flags):
    library = generated(program)[1]
    write_all(Path(), library)
    sources = [write("driver.c", driver), *(path for path in library if path.endswith(".c"))]
    subprocess.run([tool("gcc"), *STRICT, *SANITIZE, *flags, *sources, "-o", "driver"], check=True)
    return "./driver"


def assert_clean_under_sanitizers(program, frames):
    """From codes all over their ranges, gcc's build ends with the integer model's checkpoint."""
    start, reference = next(made_up_checkpoints(program)), IntEngine(program)
    reference.reset()
    reference.load(start)
    for step, frame in enumerate(frames):
        reference.step(frame[None])
        if program.classes and step % 3 == 2:
            reference.learn(step % program.classes)
    stream = start + pack_inputs(program.input, frames).tobytes()
    assert subprocess.check_output([build_with(program, DRIVER)], input=stream) == reference.save()
