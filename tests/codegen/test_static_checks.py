"""Every example's C is clean under the promised warnings, and deviates from MISRA C only as its misra.txt says."""

import functools
import subprocess
from pathlib import Path

import pytest

from exactness import STRICT
from helpers import EXHAUSTIVE, ROOT, generated, tool, write
from ntc.build.firmware import ZIG_TARGET
from ntc.build.project import package_files
from ntc.files import write_all
from ntc.frontend.load import load
from ntc.verify.selftest import selftest_file
from ntc_hil import zig

NETS = sorted(ROOT.glob("examples/*/*.yaml" if EXHAUSTIVE else "examples/*/net.yaml"))
CHECKS = ["--addon=misra", "--enable=warning,style,performance,portability", "--std=c99", "--quiet"]


@functools.cache
def build(net):
    context, library = generated(load(net).program)
    return context.prefix, library | selftest_file(context) | package_files(context)


def findings(name, *sources):
    command = [tool("cppcheck"), *CHECKS, f"-D{name.upper()}_PORTABLE", "--suppressions-list=misra.txt", *sources]
    done = subprocess.run([*command, "--template={id} {file}:{line}"], capture_output=True, text=True, check=True)
    return (done.stdout + done.stderr).splitlines()


@pytest.mark.parametrize("net", NETS, ids=lambda net: f"{net.parent.name}-{net.stem}")
def test_an_example_is_clean_and_passes_its_selftest(net):
    name, files = build(net)
    write_all(Path(), files)
    main = f'#include "src/{name}.h"\nint main(void) {{ static {name}_state_t s; return (int){name}_selftest(&s); }}\n'
    subprocess.run([tool("gcc"), *STRICT, write("main.c", main), *Path().glob("src/*.c")], check=True)
    assert subprocess.run("./a.out").returncode == 0
    # The other files have the same code in every library.
    whole = EXHAUSTIVE or net.parent.name == "continual"
    assert findings(name, *(["src"] if whole else [f"src/{name}.c", f"src/{name}_kernels.c"])) == []


def test_the_assembly_is_clean_under_clang():
    name, files = build(ROOT / "examples/vowels/net.yaml")
    write_all(Path(), files)
    zig.cc(*ZIG_TARGET, "-mcpu=cortex_m4", *STRICT, "-c", f"src/{name}_kernels.c", "-o", "a.o", folder=Path.cwd())


def test_another_rule_and_another_file_are_still_reported():
    name, files = build(ROOT / "examples/vowels/net.yaml")
    write_all(Path(), files)
    code = "static int f(unsigned x) { if (x == 1) return 1; return 0; }\nint main(void) { return f(1u); }\n"
    assert findings(name, write(f"src/{name}.c", code)) == [f"misra-c2012-15.6 src/{name}.c:1"]
    assert "misra-c2012-10.4 src/main.c:1" in findings(name, write("src/main.c", code))
