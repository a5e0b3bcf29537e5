"""What the import layers in pyproject.toml cannot hold."""

import re
from pathlib import Path

import ntc

CORE = re.compile(r"\b(?:thumb-?\d?|cortex|armv\d|arm|helium|mve|dsp|risc-?v|m0\+|m[347]|m33|m55)(?![a-z0-9])", re.I)


def test_the_operators_and_the_ir_name_no_core():
    package = Path(ntc.__file__).parent
    sources = [path for part in ("ops", "ir") for path in (package / part).rglob("*.py")]
    named = {path.name: CORE.findall(path.read_text().replace("_", " ")) for path in sources}
    assert "program.py" in named
    assert {name: cores for name, cores in named.items() if cores} == {}
