"""The docs' snippets run, their links lead somewhere, and the references leave nothing out."""

import inspect
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

import ntc
from helpers import EXAMPLE, ROOT, cli
from ntc.cli import app
from pages import read_yaml, run_page, schema

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
NOTES = sorted([ROOT / "boards/README.md", ROOT / "firmware/README.md", *ROOT.glob("toolchain/ntc/*/README.md")])
COMMANDS = typer.main.get_command(app).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text(*pages):
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


@each_page
def test_the_snippets_run(page):
    for package in re.findall(r"^(?:import|from) (torch|snntorch)\b", text(page), re.MULTILINE):
        pytest.importorskip(package)
    shutil.copytree(ROOT / "examples", "examples")
    with np.load(ROOT / "examples/vowels/data.npz") as data:  # most pages use it, and need not wait for all 370
        np.savez("examples/vowels/data.npz", **{key: values[::20] for key, values in data.items()})
    if page.parent.parent.name == "examples":
        os.chdir(page.parent.relative_to(ROOT))
    run_page(page)


@pytest.mark.parametrize(
    "snippet",
    ["sh\nntc check absent.yaml", "sh\nntc flash --prot x", "python\n1 / 0", "yaml\nlayers: [{type: lfi}]", "c\nint"],
)
def test_a_broken_snippet_fails(snippet):
    Path("page.md").write_text(f"```{snippet}\n```\n")
    with pytest.raises(Exception, match=r"absent|--prot|division|lfi|snippet"):
        run_page(Path("page.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + NOTES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in text(ROOT / "README.md")] == []


@pytest.mark.parametrize("verb", COMMANDS)
def test_each_option_is_documented(verb):
    docs = text(*ROOT.glob("docs/*.md"))
    assert f"## `ntc {verb}" in text(ROOT / "docs/commands.md")
    for option in (option for option in COMMANDS[verb].params if option.opts[0].startswith("-")):
        assert any(re.search(rf"(?<![\w-]){name}\b", docs) for name in option.opts), option.opts


@pytest.mark.parametrize("verb", sorted(set(ntc.__all__) - {"NtcError"}))
def test_each_function_is_documented(verb):
    bare = {"default": inspect.Parameter.empty, "annotation": inspect.Parameter.empty}
    parameters = [each.replace(**bare) for each in inspect.signature(getattr(ntc, verb)).parameters.values()]
    assert f"\n{verb}{inspect.Signature(parameters)}\n" in text(ROOT / "docs/python.md")


def test_each_key_and_type_of_net_yaml_is_documented():
    cli("schema")
    whole = json.loads(text(Path("net.schema.json")))
    parts = [whole, *whole["$defs"].values()]
    words = {key for part in parts for key in part.get("properties", ())}
    words |= {kind for group in ("Layer", "Encoder") for kind in whole["$defs"][group]["properties"]["type"]["enum"]}
    in_code = " ".join(re.findall(r"```.*?```|`[^`]+`", text(*ROOT.glob("docs/*.md")), re.DOTALL))
    assert words - set(re.findall(r"\w+", in_code)) == set()


@pytest.mark.parametrize("net", sorted(ROOT.glob("examples/*/*.yaml")), ids=lambda net: f"{net.parent.name}-{net.stem}")
def test_the_schema_accepts(net):
    schema().validate(read_yaml(text(net)))


@pytest.mark.parametrize(
    ("net", "fault"),
    [
        ("name: a", "not valid under any"),
        ("model: a.nir\nrest: zero", "'rest' was unexpected"),
        ("layers: [{name: a, type: lfi}]", "'lfi' is not one of"),
        ("layers: [{name: a, type: lif, tua: 1}]", "'tua' was unexpected"),
        ("layers: [{name: a, type: count, decay: 1.5}]", "1.5"),
        ("model: a.nir\nencoder: [{type: delta, threshold: 1}]", "not valid under any"),
    ],
)
def test_the_schema_refuses(net, fault):
    assert fault in " ".join(error.message for error in schema().iter_errors(read_yaml(net)))


def test_the_schema_command_writes_one_that_takes_short_forms():
    cli("schema")
    written = type(schema())(read_yaml(text(Path("net.schema.json"))))
    pool = "{name: 1, type: maxpool, shape: [1, 4, 4], kernel: 2}"
    written.validate(read_yaml(f"{text(EXAMPLE)}\nencoder: {{type: rate, full: 9}}\nlayers: [{pool}]"))
