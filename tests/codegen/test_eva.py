"""Frama-C's Eva analyses the portable C itself, on every sequence of inputs, independently of ntc's range proof."""

import dataclasses
import re
import subprocess
from pathlib import Path

from helpers import generated, tool, write
from ntc.files import write_all
from ntc.frontend.load import load

# Eva does not know that a list of events names each source once, so it bounds a sum by its largest term times their
# number. The last hidden neuron has equal weights and sets the layer's range, which leaves room for that.
NET = """
name: net
layers:
  - name: hidden
    type: lif
    weights: [[0.9, -0.3], [0.25, 0.7], [-1, -1]]
    recurrent: [[0, 0.3, -0.5], [-0.2, 0, 0.4], [-0.6, -0.6, -0.6]]
    bias: [0.1, 0.2, 1.2]
    decay: 0.6
    reset: subtract
  - {name: out, type: if, weights: [[0.8, -0.5, 0.3], [-0.2, 0.6, 0.55]], reset: zero, span: 8}
"""
MAIN = """
#include "src/net.h"

static net_state_t state;
volatile net_input_t sensor; /* any value at each read */

int main(void)
{
    net_input_t input[NET_INPUT_LENGTH] = {0};
    net_output_t output[NET_OUTPUTS];

    net_init(&state);
    for (;;) {
        input[0] = sensor;
        net_step(&state, input, output);
    }
}
"""
OPTIONS = [
    *("-machdep", "gcc_x86_32"),  # the type sizes of a Cortex-M
    "-warn-signed-downcast",
    "-eva",
    *("-eva-slevel", "200", "-eva-slevel-function", "main:0"),  # unroll every loop but the endless one
    *("-eva-subdivide-non-linear", "40"),  # a decay uses its operand twice
    *("-eva-widening-delay", "60"),  # let the leaky ranges converge
    "-eva-no-show-progress",
]


def program():
    return load(Path(write("net.yaml", NET))).program


def alarms(files):
    write_all(Path(), {**files, "main.c": MAIN.encode()})
    sources = sorted(Path.cwd().rglob("*.c"))  # absolute, as Frama-C takes its folder from $PWD
    log = subprocess.run([tool("frama-c"), *sources, *OPTIONS], check=True, capture_output=True, text=True).stdout
    assert "NON TERMINATING FUNCTION" in log
    return " ".join(log.partition("ANALYSIS SUMMARY")[2].split())


def test_no_input_sequence_overflows_or_leaves_an_array():
    sound = program()
    assert (sound["hidden"].checks.keys(), sound["out"].checks.keys()) == (set(), {"v"})
    summary = alarms(generated(sound, "host")[1])
    assert " 0 alarms generated" in summary
    assert "No errors or warnings raised" in summary
    reached, statements = re.search(r"(\d+) statements reached \(out of (\d+)\)", summary).groups()
    assert int(reached) >= 0.95 * int(statements)  # so the silence is not that of dead code


def test_it_finds_a_missing_saturation():
    sound = program()
    unchecked = dataclasses.replace(sound["out"].bounds, checked=frozenset())
    layers = (*sound.layers[:2], dataclasses.replace(sound["out"], bounds=unchecked))
    assert "integer overflow" in alarms(generated(dataclasses.replace(sound, layers=layers), "host")[1])


def test_it_finds_an_array_that_is_too_short():
    files = generated(program(), "host")[1]
    header, count = re.subn(rb"int32_t v\[2\]", b"int32_t v[1]", files["src/net.h"])
    assert count == 1
    assert "out of bounds index" in alarms({**files, "src/net.h": header})
