"""The generated library as a firmware engineer meets it, and its audits."""

import json
import subprocess
from pathlib import Path

import pytest

from helpers import cli, cli_json, generated, tool, write
from networks import neurons, single_layer
from ntc import NtcError
from ntc.build import firmware
from ntc.codegen.audit import audit
from ntc.passes.lower import lower

PROGRAM = """
#include <cstdio>
#include "one/src/left.h"
#include "two/src/right.h"
int main()
{
    static left_state_t a, b;
    static right_state_t c;
    left_input_t packed[LEFT_INPUT_LENGTH];
    left_output_t spikes[LEFT_OUTPUTS];
    left_tally_t tally = {};
    left_init(&a);
    left_init(&b);
    right_init(&c);

    uint8_t bytes[LEFT_INPUTS] = {0, 1};
    left_pack(&a, bytes, packed);
    packed[0] |= 0xFFFFFFFCu;
    for (int step = 0; step < 6; step++) {
        left_step(&a, packed, spikes);
        left_tally(&tally, spikes);
    }
    bytes[0] = 2;
    left_pack(&b, bytes, packed);
    std::printf("%d %d %d ", (int)tally.total[0], (int)tally.total[1], (int)tally.total[2]);
    std::printf("class %u, flags %u %u, ", left_class(&tally), left_flags(&a), left_flags(&b));

    right_input_t x = (right_input_t)(1.5 * RIGHT_INPUT_SCALE_NUM / RIGHT_INPUT_SCALE_DEN);
    right_output_t y;
    right_step(&c, &x, &y);
    std::printf("%.3f", y / (double)(1LL << -RIGHT_OUTPUT_EXPONENT));
}
"""


def test_two_models_and_two_instances_in_one_cpp_program():
    left = "{name: a, type: if, reset: zero, fire: '>=', weights: [[1, 0.25], [0, 0.5], [0, 0.5]]}"
    right = "{name: a, type: li, decay: 0.5, weights: [[-3]]}"
    cli("compile", write("left.yaml", f"layers: [{left}]"), "-o", "one")
    cli("compile", write("right.yaml", f"input: {{range: [-2, 2]}}\nlayers: [{right}]"), "-o", "two")
    subprocess.run([tool("gcc"), "-c", *Path().glob("*/src/*.c")], check=True)
    subprocess.run([tool("g++"), "-Wall", "-Werror", write("main.cpp", PROGRAM), *Path().glob("*.o")], check=True)
    assert subprocess.check_output(["./a.out"], text=True) == "1 3 3 class 1, flags 0 1, -4.500"


@pytest.mark.parametrize("model", ["3 d/*", "stdint", "ntc_state", "名前", "int"])
def test_any_names_give_correct_c(model):
    names = [
        "a*/b",
        "int",
        "1.lif",
        "1_lif",
        "名前",
        "層",
        "x",
        "x_params",
        "x.step",
        "params",
        "??/",
        "a\\\nb",
        "NULL",
    ]
    layers = [{"name": name, "type": "li", "decay": 0.5, "weights": [[0.5]]} for name in names]
    write("net.yaml", json.dumps({"name": model, "layers": layers}))
    assert cli_json("check", "net.yaml", "--junit", "out.xml")["bit_exact"]
    cli("compile", "net.yaml", "--target", "host")
    subprocess.run(
        [tool("gcc"), "-std=c99", "-Wall", "-Werror", "-Ibuild/src", "-c", *Path("build/src").glob("*.c")], check=True
    )


def library_with(code):
    context, library = generated(lower(single_layer(neurons("a", {"input": [[1.0]]}, decay=0.5))))
    return context, {**library, "src/net.c": library["src/net.c"] + code.encode()}


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("int f(int x) { return (int)(x * 0.5); }", r"net\.c:\d+:\d+: floating point"),
        ("typedef float real;", "floating point"),
        ("void *malloc(unsigned); void *f(void) { return malloc(4); }", "calls malloc"),
        ("int g(int); int f(int x) { return g(x); } int g(int x) { return f(x); }", "recursion through"),
        ("int total;", "total is a mutable global"),
        ("int f(void) { static int calls[1]; return calls[0]++; }", "calls is a mutable global"),
        ("#include <math.h>", "math.h"),
    ],
)
def test_the_audit_of_the_source_can_fail(code, fault):
    with pytest.raises(NtcError, match=fault):
        audit(library_with(code)[1])


@pytest.mark.parametrize("kind", ["float", "double"])
def test_the_audit_of_the_elf_finds_float_that_only_the_target_compiles(kind):
    context, library = library_with(f"#ifdef __arm__\nint f(int x) {{ return (int)(({kind})x / 3); }}\n#endif\n")
    audit(library)
    with pytest.raises(NtcError, match=f"links floating point.*__aeabi_{kind[0]}div"):
        firmware.link(context, library)
