"""Plants each fault of faults.toml in a copy of the project, and runs its tests. Exits 1 unless they catch all.

python benchmarks/planted
python benchmarks/planted SORN    # the faults with this in their name
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("toolchain", "hil", "templates", "boards", "firmware", "tests", "examples", "benchmarks")
TESTS_FAILED = 1  # pytest's status; another means that they could not run


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    right: str
    wrong: str
    tests: list[str]
    first: str = ""


def _pytest(copy: Path, *tests: str) -> int:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(copy / part) for part in ("toolchain", "hil"))}
    command = [sys.executable, "-m", "pytest", "--exitfirst", "--junitxml=result.xml", *tests]
    return subprocess.run(command, cwd=copy, env=environment, capture_output=True).returncode


def _first_failure(copy: Path) -> tuple[str, str]:
    """The test, and its message."""
    return next(
        (f"{case.attrib['classname'].replace('.', '/')}.py::{case.attrib['name']}", part.attrib["message"])
        for case in ElementTree.parse(copy / "result.xml").iter("testcase")
        for part in case
        if part.tag in ("failure", "error")
    )


def verdict(fault: Fault, copy: Path) -> tuple[bool, str]:
    """Whether a test caught it, and how. The C must compile, and that test must pass without the fault."""
    text = (ROOT / fault.file).read_text(encoding="utf-8")
    if text.count(fault.right) != 1:
        return False, f"its text stands {text.count(fault.right)} times in {fault.file}; update faults.toml"
    (copy / fault.file).write_text(text.replace(fault.right, fault.wrong), encoding="utf-8")
    files = [str(path) for name in fault.tests for path in copy.glob(f"tests/**/test_{name}.py")]
    status = _pytest(copy, *files, "-k", fault.first)
    if fault.first and status != TESTS_FAILED:
        status = _pytest(copy, *files)
    (copy / fault.file).write_text(text, encoding="utf-8")
    if status != TESTS_FAILED:
        return False, f"pytest's status is {status}"
    test, message = _first_failure(copy)
    return "compiler failed" not in message and _pytest(copy, test) == 0, f"{test}: {message.splitlines()[0][:100]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    words = parser.parse_args().words
    listed = tomllib.loads(Path(__file__).with_name("faults.toml").read_text(encoding="utf-8"))["fault"]
    faults = [Fault(**keys) for keys in listed if any(word in keys["name"] for word in words)]
    caught = 0
    with tempfile.TemporaryDirectory() as scratch:
        for part in PARTS:
            shutil.copytree(ROOT / part, Path(scratch, part), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", scratch)
        for fault in faults:
            found, how = verdict(fault, Path(scratch))
            caught += found
            print(f"{'caught' if found else 'MISSED'}  {fault.name}\n        {how}", flush=True)
    print(f"{caught} of {len(faults)} caught")
    sys.exit(not faults or caught < len(faults))


if __name__ == "__main__":
    main()
