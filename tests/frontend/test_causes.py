"""A file or a machine that is not as it should be gets its real cause named, and a sound one is not refused."""

import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import nir
import numpy as np
import pytest
import scipy.io

import ntc
from helpers import cli, ports, refusal, write, write_nir
from ntc_hil import zig

NET = "input: {kind: binary}\nlayers: [{name: o, type: li, weights: [1, 1], decay: 0.5}]\n"
INPUTS, ONE = np.ones((4, 50, 2), np.uint8), np.ones(1)
PLAIN = ("--framework", "nir", "--dt", "1")


def cells(size):
    return nir.IF(r=np.ones(size), v_threshold=np.ones(size))


def test_a_damaged_cache_entry_is_built_again(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    builds = []

    def build(folder):
        builds.append((folder / "x").write_bytes(b"whole"))
        return folder / "x"

    zig.cached("key", ".so", build)
    zig.cached("key", ".so", build).write_bytes(b"wh")
    assert (zig.cached("key", ".so", build).read_bytes(), len(builds)) == (b"whole", 2)


def test_a_damaged_template_in_the_cache_is_compiled_again():
    command = [sys.executable, "-c", "import ntc.codegen.render as r; r.environment().get_template('host/batch.c.j2')"]
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").resolve())}
    subprocess.run(command, check=True, env=environment)
    (entry,) = Path("cache/ntc").glob("*.cache")
    entry.write_bytes(entry.read_bytes()[:20])
    subprocess.run(command, check=True, env=environment)
    assert entry.stat().st_size > 20


def test_an_unwritable_cache_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path(write("home", ""), "cache").resolve()))
    assert "set XDG_CACHE_HOME" in refusal("compile", write("net.yaml", NET), "--target", "host")


def test_a_lack_of_memory_is_a_message(monkeypatch):
    monkeypatch.setattr(ntc, "run", lambda *_, **__: np.empty(2**58), raising=False)
    assert "not enough memory" in refusal("run", "net.yaml")


def test_names_that_are_not_utf_8_work():
    folder = Path(os.fsdecode(b"caf\xe9"))
    folder.mkdir()
    net = write(folder / f"{folder}.yaml", NET)
    command = [sys.executable, "-m", "ntc", "compile", net, "--target", "host", "-o", f"{folder}-build"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "utf-8:strict"})
    assert ntc.check(f"{folder}-build").ok


def torch_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", b"")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["inputs"] = INPUTS


def cut(save):
    def write_half(path):
        with Path(path).open("wb") as file:
            save(file, INPUTS)
            file.truncate(300)

    return write_half


@pytest.mark.parametrize(
    ("name", "save", "kind"),
    [
        ("d.mat", lambda path: scipy.io.savemat(path, {"inputs": INPUTS}), "a MATLAB file"),
        ("d.h5", hdf5, "an HDF5 file"),
        ("d.pt", torch_archive, "a PyTorch checkpoint"),
        ("d.pkl", lambda path: Path(path).write_bytes(pickle.dumps([1])), "a Python pickle"),
        ("d.dat", lambda path: write(path, "1,0\n"), "a text file"),
        ("d.npz", lambda path: write(path, "version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        ("d.npz", cut(np.savez), "cut short"),
    ],
)
def test_a_file_of_another_type_is_named(name, save, kind):
    save(name)
    assert kind in refusal("init", name)
    assert kind in refusal("run", write("net.yaml", NET), "--data", name)
    assert kind == "a text file" or kind in refusal("compile", name)


@pytest.mark.parametrize("damage", [lambda content: content[:300], lambda content: content.replace(b"}", b" ")])
def test_a_damaged_array_is_not_called_a_pickle(damage):
    np.save("d.npy", INPUTS)
    Path("d.npy").write_bytes(damage(Path("d.npy").read_bytes()))
    assert "cut short" in refusal("run", write("net.yaml", NET), "--data", "d.npy")


def test_records_beside_the_inputs_and_a_number_in_quotes_are_sound():
    np.savez("d.npz", inputs=INPUTS, info=np.zeros(4, [("id", "i4")]))
    write("net.yaml", NET.replace("decay", 'bias: "0.25", decay'))
    assert ntc.run("net.yaml", data="d.npz")["outputs"][0, 0].tolist() == [1.25, 1.25]


def test_a_nir_file_that_is_open_elsewhere_is_read():
    with h5py.File(write_nir(ports(2, 2, a=cells(2))), "r"):
        cli("init", "model.nir", *PLAIN)


def test_an_export_that_stopped_early_is_called_incomplete():
    flatten = nir.Flatten(None)
    flatten.input_type = {"input": None}
    with pytest.raises(TypeError):
        write_nir(ports(4, 4, flat=flatten))
    message = refusal("init", "model.nir")
    assert "incomplete" in message
    assert "ntc.capture" in message


def test_an_edge_to_an_opened_block_suggests_its_parts():
    write_nir(ports(2, 2, **{"lif1.lif": cells(2), "lif2": cells(2)}), [("input", "lif1"), ("lif2", "output")])
    assert "did you mean 'lif1.lif'?" in refusal("init", "model.nir", *PLAIN)


@pytest.mark.parametrize(("second", "named"), [((4, 3), "'fc1', 'fc2'"), ((3, 4), "'fc1'")])
def test_transposed_weights_are_named(second, named):
    write_nir(ports(8, 3, fc1=nir.Linear(np.ones((8, 4))), a=cells(4), fc2=nir.Linear(np.ones(second)), b=cells(3)))
    assert f"weights of {named} transposed" in refusal("init", "model.nir", *PLAIN)


LOOP = [("drive", "a"), ("a", "drive")]


@pytest.mark.parametrize(
    ("nodes", "edges", "spikes"),
    [
        ({"drive": nir.Affine(np.array([[-0.1]]), 0.3 * ONE), "a": cells(1)}, LOOP, [0, 0, 0, 1, 0]),
        ({"a": nir.LIF(tau=2 * ONE, r=ONE, v_leak=1.5 * ONE, v_threshold=ONE)}, [], [0, 1, 0, 1, 0]),
    ],
)
def test_a_part_that_drives_itself_runs(nodes, edges, spikes):
    write_nir(ports(1, 1, **nodes), [("input", "output"), *edges, ("a", "output")])
    np.save("x.npy", np.zeros((1, 5, 1)))
    cli("init", "model.nir", "--data", "x.npy", *PLAIN)
    assert ntc.run("net.yaml")["outputs"].ravel().tolist() == spikes


def test_a_loop_that_has_lost_its_input_is_refused():
    nodes = ports(1, 1, fc=nir.Linear(np.eye(1)), drive=nir.Affine(np.eye(1), ONE), a=cells(1))
    write_nir(nodes, [("input", "fc"), *LOOP, ("a", "output")])
    assert "no path leads from an input" in refusal("init", "model.nir", *PLAIN)


def test_a_loop_of_two_layers_that_nothing_enters_needs_its_late_edge():
    nodes = ports(1, 1, drive=nir.Affine(np.eye(1), ONE), a=cells(1), b=cells(1))
    write_nir(nodes, [("input", "output"), ("drive", "a"), ("a", "b"), ("b", "drive"), ("b", "output")])
    assert "late_edges" in refusal("init", "model.nir", *PLAIN)
