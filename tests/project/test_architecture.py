"""What the import layers in pyproject.toml cannot hold."""

import re
import subprocess
import sys
from pathlib import Path

from jinja2 import nodes

import ntc
from helpers import ROOT
from ntc.codegen.render import environment
from ntc.resources import TEMPLATES

CORE = re.compile(r"\b(?:thumb-?\d?|cortex|armv\d|arm|helium|mve|dsp|risc-?v|m0\+|m[347]|m33|m55)(?![a-z0-9])", re.I)
ARITHMETIC = nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Pow, nodes.Mod
REGISTER = re.compile(r"\b(?:r\d|r1[0-2]|lr|sp|pc)\b[,\]}!]|\b[rq](?:\{\{|%d)")


def test_the_operators_and_the_ir_name_no_core():
    package = Path(ntc.__file__).parent
    sources = [path for part in ("ops", "ir") for path in (package / part).rglob("*.py")]
    named = {path.name: CORE.findall(path.read_text().replace("_", " ")) for path in sources}
    assert "program.py" in named
    assert {name: cores for name, cores in named.items() if cores} == {}


def is_text(node):
    parts = {nodes.CondExpr: ("expr1", "expr2"), nodes.Concat: ()}.get(type(node))
    return (
        isinstance(getattr(node, "value", 0), str) if parts is None else all(is_text(getattr(node, p)) for p in parts)
    )


def arithmetic_in(node):
    """`%` after a text formats it, and `*` after one indents a line."""
    if isinstance(node, nodes.Mul) and is_text(node.left):
        return []
    computes = isinstance(node, ARITHMETIC) and not is_text(node.left)
    computes |= isinstance(node, nodes.Filter) and node.name in ("min", "max", "sum")
    return [node.lineno] * computes + [line for child in node.iter_child_nodes() for line in arithmetic_in(child)]


def test_the_templates_of_c_do_no_arithmetic():
    jinja = environment()
    names = jinja.list_templates(filter_func=lambda name: name.endswith((".c.j2", ".h.j2")) or name.count(".") == 1)
    found = {name: arithmetic_in(jinja.parse((TEMPLATES / name).read_text())) for name in names if name.endswith("j2")}
    assert "ops/kept.j2" in found and arithmetic_in(jinja.parse('{{ "%d" % (a + 1) }}')) == [1]
    assert arithmetic_in(jinja.parse("{{ [a, 32] | min }}")) == [1]
    assert {name: lines for name, lines in found.items() if lines} == {}


def test_one_template_prints_assembly_and_none_names_a_register():
    texts = {path.relative_to(TEMPLATES).as_posix(): path.read_text() for path in TEMPLATES.rglob("*.j2")}
    assert [name for name, text in texts.items() if "__asm" in text] == ["kernels/assembly.c.j2"]
    assert {name: found for name, text in texts.items() if (found := REGISTER.findall(text))} == {}


def test_no_test_module_is_imported():
    """What several need belongs in tests/support."""
    texts = {path.name: path.read_text() for path in (ROOT / "tests").rglob("*.py")}
    assert "helpers.py" in texts
    assert [name for name, text in texts.items() if re.search(r"^\s*(from|import) .*\btest_\w+", text, re.M)] == []


def test_each_test_module_is_in_the_folder_of_a_part():
    assert [path.name for path in (ROOT / "tests").glob("*.py")] == ["conftest.py"]


def test_no_test_module_needs_pytorch_to_be_collected():
    """The README's install has none. Use `pytest.importorskip`."""
    # SciPy goes first, since on import it takes any entry for torch to be the module.
    code = "import sys, pytest, scipy.signal; sys.modules['torch'] = None; sys.exit(pytest.main(['--co', '-qq']))"
    collected = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert collected.returncode == 0, collected.stdout
