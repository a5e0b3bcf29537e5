"""Runs the snippets of a Markdown page in order, in the current folder, as its reader would.

sh      each command, unless it needs hardware, installs, or is a benchmark
python  in one namespace for the page
yaml    saved as net.yaml, checked against the schema, and lowered; a workflow has its `run` lines run
c       compiled against build/src
A block with title="FILE" is saved under that name. `<!-- setup: COMMAND -->` makes what the page takes as given.
"""

import configparser
import functools
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jsonschema
import typer
from ruamel.yaml import YAML

from helpers import ROOT, cli, tool, write
from learners import STRICT
from ntc.cli import app
from ntc.frontend.json_schema import json_schema
from ntc.frontend.load import load

PIECE = re.compile(r'^<!-- setup: (.*?) -->$|^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
NEEDS_HARDWARE = re.compile(r"^ntc flash|--flash|/dev/tty")
DONE_BY_CI = re.compile(r"^(python3 -m venv|pip install|pytest)")


@functools.cache
def schema():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    return jsonschema.Draft202012Validator(json_schema())


def read_yaml(text):
    return YAML(typ="safe").load(text)


def run_page(page):
    namespace = {"__name__": "__main__"}
    for setup, language, title, code in PIECE.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            write(title, code)
        match "sh" if setup else language:
            case "sh":
                shell(setup or code)
            case "python":
                if not title:
                    exec(compile(code, str(page), "exec"), namespace)
            case "yaml":
                yaml(code, title or "net.yaml")
            case "c":
                subprocess.run([tool("gcc"), *STRICT, "-Ibuild/src", "-c", write("snippet.c", code)], check=True)
            case "ini":
                configparser.ConfigParser().read_string(code)
            case "toml" | "jinja":
                assert title, "name the file, and use it in a later block"
            case other:
                assert other == "text", f"nothing runs a block of {other!r}"


def yaml(code, name):
    content = read_yaml(code)
    if "jobs" in content:
        shell("\n".join(step.get("run", "") for job in content["jobs"].values() for step in job["steps"]))
    else:
        schema().validate(content)
        assert load(Path(write(name, code))).program.layers


def shell(code):
    for line in code.replace("\\\n", " ").replace(".venv/bin/", "").splitlines():
        for command in line.split(" && "):
            if (words := shlex.split(command, comments=True)) and not DONE_BY_CI.match(command):
                _run(command, words)


def _run(command, words):
    """In this process where it can, which saves a second of imports each time."""
    match words:
        case ["ntc", verb, *arguments] if NEEDS_HARDWARE.search(command):
            typer.main.get_command(app).commands[verb].make_context(verb, arguments)  # refuses a wrong option
        case ["ntc", *arguments, ">", file]:
            write(file, cli(*arguments).stdout)
        case ["ntc", *arguments]:
            cli(*arguments)
        case ["cd", folder]:
            os.chdir(folder)
        case ["python", "keywords/train.py", *_]:
            assert Path(words[1]).exists()  # it takes minutes; test_keywords.py runs it briefly
        case ["python", script, *_] if script.startswith("benchmarks/"):
            assert (ROOT / script).exists()  # they take minutes; other tests run a slice
        case ["python", script, *arguments] if script.endswith(".py"):
            folder = str(Path(script).resolve().parent)
            with mock.patch("sys.argv", [script, *arguments]), mock.patch("sys.path", [folder, *sys.path]):
                runpy.run_path(script, run_name="__main__")
        case ["python", *arguments]:
            own = os.pathsep.join(str(folder / part) for folder in (Path.cwd(), ROOT) for part in ("toolchain", "hil"))
            subprocess.run([sys.executable, *arguments], check=True, env=os.environ | {"PYTHONPATH": own})
        case _:
            subprocess.run(command, shell=True, check=True, env=os.environ | {"CHECKOUT": str(ROOT)})
