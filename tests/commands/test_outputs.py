"""ntc replaces only what it wrote, and a failed compile leaves the last build whole."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from helpers import EXAMPLE, SIM, cli, cli_json, refusal, write
from ntc import NtcError
from ntc.build import firmware, project
from ntc.verify.junit import junit_xml
from ntc.verify.link import Link

NET = "name: {name}\nlayers: [{{name: a, type: lif, decay: 0.9, reset: zero, weights: [[{weight}, 0.7]]}}]"


def net(name="net", weight=0.4):
    return write("net.yaml", NET.format(name=name, weight=weight))


def contents(folder="build"):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_same_input_gives_the_same_bytes_in_any_process():
    layer = "{name: a, type: cubalif, decay: 1, synapse_decay: 1, reset: none, multi_spike: true, weights: [[0.3]]}"
    write("net.yaml", f"layers: [{layer}]")
    for seed in "123":
        command = [sys.executable, "-m", "ntc", "compile", "net.yaml", "-o", seed]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
    assert contents("1") == contents("2") == contents("3")


def test_one_command_does_not_replace_another_s_output():
    cli("run", EXAMPLE, "-o", "result")
    assert "did not write this file" in refusal("check", net(), "--junit", "result")


def test_a_folder_for_a_file_or_a_file_for_a_folder_is_refused_before_any_work():
    Path("folder").mkdir()
    assert "folder: this is a folder; name a file" in refusal("run", "folder")
    assert "folder: this is a folder; name the file" in refusal("report", "absent.yaml", "-o", "folder")
    assert "net.yaml: this command did not write" in refusal("report", "absent.yaml", "-o", f"{net()}/a/b.html")


def test_a_damaged_elf_is_not_quietly_rebuilt():
    cli("compile", net())
    write("build/firmware.elf", "")
    assert "build/firmware.elf: not whole firmware" in refusal("check", "build")


def test_a_failed_compile_leaves_the_previous_build_whole(monkeypatch):
    cli("compile", net())
    before = contents()
    refusal("compile", net(weight="oops"))

    def fail(*_):
        raise NtcError("the linker failed")

    with monkeypatch.context() as patch:
        patch.setattr(firmware, "link", fail)
        refusal("compile", net(weight=0.5))
    assert contents() == before


def test_a_new_build_removes_its_own_old_files_and_no_others():
    cli("compile", net("old"))
    write("build/src/mine.c", "mine")
    write("build/src/old_kernels.c", "edited")
    cli("compile", net("new"), "--target", "host")
    ours = {f"src/new{end}" for end in (".h", ".c", "_internal.h", "_kernels.c", "_params.c", "_selftest.c")}
    assert set(contents()) == {"ntc-build.json", "src/mine.c", "src/old_kernels.c", *ours, *project.PACKAGES}


@pytest.mark.parametrize("name", ["src/net.c", "ntc-build.json", "src"])
def test_a_foreign_file_in_the_way_stops_the_compile(name):
    Path("build", name).parent.mkdir(parents=True)
    write(f"build/{name}", "mine")
    assert f"build/{name}: this command did not write this file" in refusal("compile", net(), "--target", "host")
    assert contents() == {name: b"mine"}


def test_an_edited_generated_file_is_kept():
    cli("compile", net(), "--target", "host")
    write("build/src/net.c", "edited")
    before = contents()
    assert "build/src/net.c" in refusal("compile", net(weight=0.5), "--target", "host")
    assert contents() == before


def test_a_manifest_cannot_claim_files_outside_its_folder():
    cli("compile", net(), "--target", "host")
    manifest = json.loads(Path("build/ntc-build.json").read_text())
    manifest["files"]["../net.yaml"] = []
    write("build/ntc-build.json", json.dumps(manifest))
    assert "ntc-build.json" in refusal("compile", "net.yaml", "--target", "host")


@pytest.mark.parametrize(
    "command",
    [
        ["init", EXAMPLE.with_name("vowels.nir"), "--data", EXAMPLE.with_name("data.npz"), "-o"],
        ["run", EXAMPLE, "-o"],
        ["check", "net.yaml", "--target", "host", "--junit"],
    ],
    ids=lambda command: command[0],
)
def test_a_single_output_replaces_only_its_own_untouched_file(command):
    net()
    cli(*command, "result")
    cli(*command, "result")
    for content in (Path("result").read_bytes() + b"\n# mine", b"mine"):
        Path("result").write_bytes(content)
        assert "result: this command did not write this file" in refusal(*command, "result")
        assert Path("result").read_bytes() == content


def test_hil_finds_the_last_build_and_notices_when_it_is_stale():
    assert "run `ntc compile`" in refusal("hil", "--port", SIM)
    compiled = cli_json("compile", net(), "-o", "some where")
    ran = cli_json("hil", "--port", SIM)
    assert [ran[key] for key in ("hash", "ram_bytes")] == [compiled[key] for key in ("hash", "ram_bytes")]
    net(weight=0.5)
    assert "the model has changed since this build" in refusal("hil", "--port", SIM)


def test_junit_and_json_tell_the_same_story():
    facts = cli_json("check", net(), "--junit", "out.xml")
    suite = ElementTree.parse("out.xml").getroot()
    assert [case.get("name") for case in suite] == [link["name"] for link in facts["links"]]
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("5", "0", "3")
    assert cli_json("check", "absent.yaml", status=2) == {"ok": False, "error": "absent.yaml: no such file"}


def test_junit_stays_xml_whatever_a_file_is_named():
    xml = junit_xml("net", [Link("link", False, "on <a>\x1b\udcff\ufffe é.npz")])
    assert ElementTree.fromstring(xml).find("testcase/failure").text == r"on <a>\x1b\udcff\ufffe é.npz"


def test_a_value_of_the_wrong_kind_is_named_for_what_it_is():
    assert "--board pico" in refusal("compile", net(), "--target", "pico")
    comma = write("comma.yaml", "layers:\n- name: o\n  type: li\n  weights: [1]\n  decay: 0,8")
    assert "comma.yaml:5:3: '0,8' is neither a number" in refusal("compile", comma)
