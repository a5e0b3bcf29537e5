"""The generated library as a firmware engineer meets it, and its audits."""

import json
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from helpers import cli, cli_json, generated, tool, write
from networks import neurons, random_graph, single_layer
from ntc import NtcError
from ntc.build import firmware
from ntc.codegen.audit import audit
from ntc.files import write_all
from ntc.passes.lower import lower

CMAKE = """
cmake_minimum_required(VERSION 3.13)
project(product CXX)
add_subdirectory(one)
add_subdirectory(two)
add_executable(main main.cpp)
target_compile_options(main PRIVATE -Wall -Werror)
target_link_libraries(main ntc::left ntc::right)
"""
ZEPHYR = """
cmake_minimum_required(VERSION 3.20)
project(product C)
# Stand-ins for the four commands of Zephyr's that a module uses.
macro(zephyr_library_named name)
    set(ZEPHYR_CURRENT_LIBRARY ${name})
    add_library(${name} STATIC "")
endmacro()
function(zephyr_library_sources)
    target_sources(${ZEPHYR_CURRENT_LIBRARY} PRIVATE ${ARGN})
endfunction()
function(zephyr_library_compile_options)
    target_compile_options(${ZEPHYR_CURRENT_LIBRARY} PRIVATE ${ARGN})
endfunction()
function(zephyr_include_directories)
    target_include_directories(${ZEPHYR_CURRENT_LIBRARY} PUBLIC ${ARGN})
endfunction()
set(ZEPHYR_CURRENT_MODULE_DIR build)
add_subdirectory(build/%(cmake)s module)
add_executable(main main.c)
target_link_libraries(main %(name)s)
"""
PROGRAM = """
#include <cstdio>
#include "left.h"
#include "right.h"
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
    write("main.cpp", PROGRAM)
    write("CMakeLists.txt", CMAKE)
    tool("g++")
    subprocess.run([tool("cmake"), "-S.", "-Bout"], check=True)
    subprocess.run([tool("cmake"), "--build", "out"], check=True)
    assert subprocess.check_output(["out/main"], text=True) == "1 3 3 class 1, flags 0 1, -4.500"


def test_the_zephyr_module_builds_with_stand_ins_for_zephyr_s_commands():
    cli("compile", write("net.yaml", "layers: [{name: a, type: i, weights: [1]}]"), "--target", "host")
    module = YAML(typ="safe").load(Path("build/zephyr/module.yml"))
    write("CMakeLists.txt", ZEPHYR % {"name": module["name"], **module["build"]})
    write("main.c", '#include "net.h"\nint main(void) { net_state_t s; net_init(&s); return (int)net_flags(&s); }')
    subprocess.run([tool("cmake"), "-S.", "-Bout"], check=True)
    subprocess.run([tool("cmake"), "--build", "out"], check=True)
    assert subprocess.run(["out/main"]).returncode == 0


@pytest.mark.parametrize("seed", range(2))
def test_cppcheck_finds_nothing(seed):
    write_all(Path(), generated(lower(random_graph(seed)))[1])
    checks = ["--enable=warning,style,performance,portability", "--std=c99", "--error-exitcode=1", "--quiet"]
    done = subprocess.run([tool("cppcheck"), *checks, "src"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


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
