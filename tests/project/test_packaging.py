"""The installed package does the job away from the checkout."""

import ast
import os
import subprocess
import sys
from pathlib import Path

from helpers import ROOT, SIM


def test_the_example_runs_from_a_wheel_built_from_the_sdist():
    def python(*arguments, **options):
        return subprocess.run(
            [sys.executable, *arguments], check=True, capture_output=True, text=True, **options
        ).stdout

    here = Path.cwd()
    python("-m", "hatchling", "build", "-t", "sdist", "-d", here, cwd=ROOT)
    (sdist,) = here.glob("*.tar.gz")
    python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site", sdist)

    installed = {"env": os.environ | {"PYTHONPATH": str(here / "site")}}
    assert python("-c", "import ntc.resources as r; print(r.TEMPLATES)", **installed).startswith(str(here / "site"))
    python("-m", "ntc", "example", **installed)
    report = python("-m", "ntc", "hil", "vowels/net.yaml", "--port", SIM, "--samples", "20", **installed)
    assert all(word in report for word in ("bit-exact", "accuracy", "spike agreement", "estimated", "RAM", "flash"))


def test_the_hil_package_imports_nothing_from_ntc():
    imported = set()
    for path in (ROOT / "hil").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {(getattr(node, "module", None) or alias.name).split(".")[0] for alias in node.names}
    assert "ntc_hil" in imported
    assert "ntc" not in imported
