"""Checkpoints: their bytes, what is refused, the two-slot store, and their way over the serial link."""

import json
import random
import struct
import subprocess
import zlib
from pathlib import Path

import nir
import numpy as np
import pytest
import serial

from faulty_line import RECOVERABLE, FaultyLine
from helpers import ROOT, SIM, cli, cli_json, generated, in_qemu, refusal, virtual_m4, write
from learners import HIDDEN, bank, build_with, in_c, lessons, model, net, readout, taught
from ntc import NtcError
from ntc.build import firmware
from ntc.checkpoints.format import Layout, RefusedCheckpointError, Status, decode
from ntc.engines.board import on_port
from ntc.engines.numpy_models import IntEngine
from ntc.frontend.load import load
from ntc.ops.consolidation import choice
from ntc.verify.exact import compare_exactly, compare_learning
from ntc_hil.protocol import PIECE, Command
from ntc_hil.virtual.machine import Machine

STORED = ROOT / "tests/checkpoints"
SPIKES = {"input": {"kind": "binary"}}
LAYERS = [HIDDEN, bank(12, states=4, bits=6), readout(bits=7, states=3) | {"from": "hidden"}]
INPUTS, LABELS = lessons(12, steps=5)


def after_lessons(program):
    engine = IntEngine(program)
    engine.reset()
    taught(engine, INPUTS[..., : program.input.size], LABELS % max(program.classes, 1))
    return engine


def values(program, checkpoint):
    """In the model's units, as the C loads them, which must be as NumPy does."""
    engine, layout = in_c(program), Layout.of(program)
    engine.reset()
    engine.load(checkpoint)
    codes, state = decode(layout, checkpoint), engine.state()
    assert all((state[layer][variable] == expected).all() for (layer, variable), expected in codes.items())
    return {f"{e.layer}.{e.variable}": codes[e.layer, e.variable] * float(e.format.step) for e in layout.entries}


def resealed(checkpoint, at, replacement):
    body = checkpoint[:at] + replacement + checkpoint[at + len(replacement) : -4]
    return body + struct.pack("<I", zlib.crc32(body))


def status_of(engine, checkpoint):
    before = engine.words()
    try:
        engine.load(checkpoint)
    except RefusedCheckpointError as refused:
        assert np.array_equal(engine.words(), before)
        return refused.status
    return Status.OK


def test_save_load_and_continue_equals_an_unbroken_run_in_every_engine():
    program = model(*LAYERS, **SPIKES).program
    unbroken = after_lessons(program)
    with virtual_m4(program) as board:
        engines = [IntEngine(program), in_c(program), board]
        checkpoint = None
        for engine, part in zip(engines * 2, np.split(np.arange(12), 6), strict=True):
            engine.reset()
            if checkpoint:
                engine.load(checkpoint)
            taught(engine, INPUTS[part], LABELS[part])
            checkpoint = engine.save()
        assert np.array_equal(board.words(), unbroken.words())
        assert checkpoint == unbroken.save()
        assert status_of(board, checkpoint[:-1] + b"?") == status_of(board, b"") == Status.DAMAGED
        assert status_of(board, resealed(checkpoint, 12, b"?")) == Status.OTHER_MODEL


def test_whatever_is_damaged_is_refused_and_leaves_the_state_untouched():
    program = model(*LAYERS, **SPIKES).program
    good = after_lessons(program).save()
    flipped = [good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :] for at in range(len(good))]
    for engine in (IntEngine(program), in_c(program)):
        engine.reset()
        engine.step(INPUTS[:1, 0])
        for checkpoint in [*flipped, *(good[:length] for length in range(len(good))), b"\xff" * 999]:
            assert status_of(engine, checkpoint) == Status.DAMAGED
        assert status_of(engine, resealed(good, 4, b"\2")) == Status.NEWER_VERSION
        assert status_of(engine, good + b"\xff" * 9) == Status.OK


LOADER = """
#include <stdio.h>
#include <stdlib.h>
#include "src/net.h"
int main(void)
{
    static net_state_t state;
    static uint8_t saved[NET_CHECKPOINT_BYTES];
    uint32_t length;
    while (fread(&length, 4, 1, stdin) == 1) {
        uint8_t *const bytes = malloc(length);
        net_init(&state);
        putchar(fread(bytes, length, 1, stdin) == 1 ? (int)net_load(&state, bytes, length) : -1);
        net_save(&state, saved);
        fwrite(saved, sizeof saved, 1, stdout);
        free(bytes);
    }
    return 0;
}
"""


def test_a_sound_checksum_over_an_unsound_head_is_read_alike_by_both_and_never_past_its_end():
    program = model(*LAYERS, **SPIKES).program
    good, head, chance = after_lessons(program).save(), len(Layout.of(program).head), random.Random(0)
    cases = [resealed(good, at, bytes([value])) for at in range(head) for value in (0, 0x80, chance.randrange(256))]
    cases += [resealed(good[: size + 4], 8, struct.pack("<I", size + 4)) for size in range(12, head + 9)]
    expected, statuses, engine = b"", set(), IntEngine(program)
    for case in cases:
        engine.reset()
        statuses.add(status := status_of(engine, case))
        expected += bytes([status]) + engine.save()
    stream = b"".join(struct.pack("<I", len(case)) + case for case in cases)
    assert subprocess.check_output([build_with(program, LOADER)], input=stream) == expected
    assert statuses == {*range(Status.OTHER_LAYOUT + 1), Status.OUT_OF_RANGE}


@pytest.mark.parametrize(
    ("layer", "change", "status"),
    [
        (0, {"weights": (np.array(HIDDEN["weights"]) + np.eye(12, 6) / 1000).tolist()}, Status.OTHER_MODEL),
        (0, {"decay": 0.7}, Status.OTHER_MODEL),
        (1, {"conductances": 0.1}, Status.OTHER_MODEL),
        (1, {"states": 5}, Status.OTHER_MODEL),
        (2, {"classes": 4}, Status.OTHER_MODEL),
        (2, {"from": "bank"}, Status.OTHER_MODEL),
        (1, {"realization": "modal"}, Status.OTHER_LAYOUT),
        (0, {"precision": {"weights": 8}, "span": 50, "bias": 0}, Status.OK),
        (1, {"name": "other", "seed": 3, "schedule": "exact", "conductances": 0.125}, Status.OK),
        (2, {"rate": 0.1, "centre": 0.5, "norm": 2}, Status.OK),
        (1, {"update_rms": 0.01}, Status.OUT_OF_RANGE),
        (1, {"deviations": 0.1}, Status.OUT_OF_RANGE),
        (2, {"norm": 100}, Status.OUT_OF_RANGE),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_a_checkpoint_is_tied_to_the_users_model_and_to_nothing_else(layer, change, status):
    checkpoint = after_lessons(model(*LAYERS, **SPIKES).program).save()
    program = model(*LAYERS[:layer], LAYERS[layer] | change, *LAYERS[layer + 1 :], **SPIKES).program
    for engine in [IntEngine(program), *([in_c(program)] if status == Status.OUT_OF_RANGE else [])]:
        engine.reset()
        assert status_of(engine, checkpoint) == status


def test_the_wiring_of_a_nir_model_and_its_encoders_are_part_of_its_identity():
    def identity(nodes, edges, **keys):
        ends = {"input": nir.Input(np.array([2, 3])), "output": nir.Output(np.array([2, 3]))}
        nir.write("model.nir", nir.NIRGraph(ends | nodes, [tuple(e.split()) for e in edges], type_check=False))
        stated = {"model": "model.nir", "framework": "nir", "dt": 1, "input": {"range": [0, 1]}}
        return model(readout(), **stated, **keys).identity

    def parts(padding="same"):
        cells = {name: nir.IF(np.ones((2, 3)), np.ones((2, 3))) for name in "ab"}
        return cells | {"conv": nir.Conv1d(3, np.ones((2, 2, 1)), 1, padding, 1, 1, np.zeros(2))}

    chain = ["input conv", "conv a", "a b", "b output"]
    loop = [*chain, "conv b", "b a"]
    delta = {"type": "delta", "threshold": 0.1, "against": "previous"}
    encoders = [delta, delta | {"threshold": 0.2}, delta | {"against": "tracking"}, {"type": "rate", "full": 1}]
    different = [
        identity(parts(), chain),
        identity(parts("valid"), chain),
        identity(parts(), ["input conv", "conv b", "b a", "a output"]),
        identity(parts(), loop, late_edges=[["a", "b"]]),
        identity(parts(), loop, late_edges=[["b", "a"]]),
        *(identity(parts(), chain, encoder=[encoder]) for encoder in encoders),
    ]
    assert len(set(different)) == len(different)
    assert identity(parts(), chain[::-1]) == different[0]
    assert identity(parts(), chain, encoder=[{"type": "Rate", "full": [1.0], "seed": 5}]) == different[-1]
    assert len({model(HIDDEN, readout(), input={"range": [0, 1]}, encoder=e).identity for e in ([], [delta])}) == 2


@pytest.mark.parametrize("keys", ["bits: 8", "bits_per_synapse: 16"])
def test_data_that_would_narrow_the_ranges_is_refused_and_one_that_widens_them_loses_nothing(keys):
    updates = np.random.default_rng(0).choice([-1.0, 1.0], (1, 30, 4))
    for name, scale in {"usual": 1, "small": 0.01, "large": 100}.items():
        np.savez(name, inputs=updates * scale)
    layer = f"layers:\n- name: bank\n  type: consolidation\n  synapses: 4\n  states: 3\n  {keys}\n"
    cli("run", write("net.yaml", layer), "--data", "usual.npz", "--save", "m.ntck")
    learned, go_on = Path("m.ntck").read_bytes(), ("run", "net.yaml", "--load", "m.ntck", "--save", "m.ntck", "--data")
    advice = refusal(*go_on, "small.npz")
    assert "u1 of 'bank' would be clipped" in advice
    assert Path("m.ntck").read_bytes() == learned

    assert cli_json(*go_on, "large.npz")["kept"] == "m.1.ntck"
    assert Path("m.1.ntck").read_bytes() == learned

    Path("m.ntck").write_bytes(learned)
    write("net.yaml", f"{layer}  {advice.splitlines()[-1].strip()}")
    assert cli_json(*go_on, "small.npz")["kept"] is None


def test_a_checkpoint_that_the_run_did_not_start_from_is_kept_and_never_over_another_file():
    np.savez("data.npz", inputs=np.ones((1, 3, 5)))
    run = ("run", net(bank(states=2), data="data.npz"), "--save", "m.ntck")
    assert cli_json(*run)["kept"] is None
    assert cli_json(*run, "--load", "m.ntck")["kept"] is None
    trained = Path("m.ntck").read_bytes()
    write("m.1.ntck", "the user's")
    Path("m.2.ntck").symlink_to("absent")
    assert cli_json(*run)["kept"] == "m.3.ntck"
    afresh = Path("m.ntck").read_bytes()
    cli("hil", "net.yaml", "--port", SIM, "--samples", "0", "--push", "m.3.ntck", "--pull", "m.ntck")
    assert [Path(f"m.{number}.ntck").read_bytes() for number in (1, 3, 4)] == [b"the user's", trained, afresh]
    assert not Path("absent").exists()


def test_other_number_formats_are_converted():
    coarse = model(*LAYERS, **SPIKES).program
    layers = HIDDEN, LAYERS[1] | {"bits": 16, "deviations": 11}, LAYERS[2] | {"bits": 13, "bound": 3}
    fine = model(*layers, **SPIKES).program
    saved = after_lessons(coarse).save()
    original = values(coarse, saved)
    for name, converted in values(fine, saved).items():
        assert converted == pytest.approx(original[name], abs=2e-3), name
    there = IntEngine(fine)
    there.reset()
    there.load(saved)
    assert len(there.save()) > len(saved)
    assert all((back == original[name]).all() for name, back in values(coarse, there.save()).items())


def test_when_a_later_release_chooses_otherwise_the_checkpoint_says_what_to_pin(monkeypatch):
    np.savez("data.npz", inputs=np.ones((1, 9, 2)))
    layer = "layers:\n- name: bank\n  type: consolidation\n  synapses: 2\n  realization: auto\n  bits_per_synapse: 32\n"
    cli("run", write("net.yaml", layer), "--data", "data.npz", "--save", "old.ntck")
    cli("run", "net.yaml", "--data", "data.npz", "--load", "old.ntck", "--save", "unbroken.ntck")
    monkeypatch.setattr(choice, "FITTED_DIGITS", 2)
    advice = refusal("run", "net.yaml", "--data", "data.npz", "--load", "old.ntck")
    write("net.yaml", f"{layer}  {advice.splitlines()[-1].strip()}")
    cli("run", "net.yaml", "--data", "data.npz", "--load", "old.ntck", "--save", "new.ntck")
    assert Path("new.ntck").read_bytes() == Path("unbroken.ntck").read_bytes()


@pytest.mark.parametrize("name", ["v1-listed", "v1-nir", "v1-reservoirs", "v1-classifier", "v1-alif"])
def test_stored_checkpoints_still_open(name):
    loaded = values(load(STORED / f"{name}.yaml").program, (STORED / f"{name}.ntck").read_bytes())
    expected = json.loads((STORED / "values.json").read_text())[name]
    assert {key: loaded[key][:4].tolist() for key in expected} == {
        key: pytest.approx(first, rel=1e-3) for key, first in expected.items()
    }


@pytest.mark.parametrize("block", [4, 32])
def test_power_cut_at_every_byte_of_a_save_leaves_the_old_or_the_new_state(block):
    program = model(bank(7, states=3, bits=6)).program
    driver = build_with(program, (ROOT / "tests/support/power_cuts.c").read_text(), f"-DNET_FLASH_BLOCK={block}u")
    eeprom_old, eeprom_new, flash_old, flash_new = map(int, subprocess.check_output([driver]).split())
    written = -(-(Layout.of(program).size + 8) // block) * block
    assert eeprom_old + eeprom_new == 4 * written
    assert flash_old + flash_new == 4 * (2 * written + 40)
    assert min(eeprom_old, flash_old) > 4 * Layout.of(program).size


FLASH = """
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include "src/net.h"
static uint8_t slots[2][256];
static int get(void *c, uint32_t s, uint32_t at, void *x, uint32_t n)
{ (void)c; return !memcpy(x, &slots[s][at], n); }
static int put(void *c, uint32_t s, uint32_t at, const void *x, uint32_t n)
{ (void)c; return !memcpy(&slots[s][at], x, n); }
static int erase(void *c, uint32_t s) { (void)c; (void)s; return 0; } /* as on an EEPROM */
static const net_flash_t flash = {get, put, erase, NULL, sizeof slots[0]};
static net_state_t state;
"""
UPGRADED = """
int main(void)
{
    static uint8_t before[2][256];
    while (fread(slots, sizeof slots, 1, stdin) == 1) {
        memcpy(before, slots, sizeof slots);
        net_init(&state);
        putchar((int)net_restore(&state, &flash));
        putchar((int)net_store(&state, &flash));
        assert(net_store(&state, &flash) != NET_OK && memcmp(before, slots, sizeof slots) == 0);
        assert(net_discard_foreign(&flash) == NET_OK);
        putchar((int)net_restore(&state, &flash));
        assert(net_store(&state, &flash) == NET_OK && net_store(&state, &flash) == NET_OK);
    }
    return 0;
}
"""
RESTORED = """
int main(void)
{
    uint8_t checkpoint[NET_CHECKPOINT_BYTES];
    while (fread(slots, sizeof slots, 1, stdin) == 1) {
        net_init(&state);
        assert(net_restore(&state, &flash) == NET_OK);
        net_save(&state, checkpoint);
        fwrite(checkpoint, sizeof checkpoint, 1, stdout);
    }
    return 0;
}
"""


def slot(sequence, checkpoint):
    return (struct.pack("<I", sequence) + checkpoint + struct.pack("<I", sequence ^ 0xFFFFFFFF)).ljust(256, b"\xff")


def test_the_later_slot_is_restored_also_where_its_number_has_wrapped():
    program = model(bank(states=2, bits=8)).program
    fresh = IntEngine(program)
    fresh.reset()
    old, new = fresh.save(), after_lessons(program).save()
    flashes = [slot(1, old) + slot(2, new), slot(2**32 - 1, old) + slot(0, new), slot(0, new) + slot(2**32 - 1, old)]
    assert old != new
    driver = build_with(program, FLASH + RESTORED)
    assert subprocess.check_output([driver], input=b"".join(flashes)) == new * len(flashes)


def test_the_store_erases_a_foreign_checkpoint_only_when_asked():
    layer = bank(states=2, bits=8, deviations=2)

    def saved(**keys):
        return after_lessons(model(layer | keys).program).save()

    program = model(layer).program
    own, modal, other, wide = (
        after_lessons(program).save(),
        saved(realization="modal"),
        saved(states=3),
        saved(deviations=99),
    )
    cases = {  # the statuses of a restore, of a store, and of a restore once the foreign ones are discarded
        slot(1, modal) + slot(2, modal): (Status.OTHER_LAYOUT, Status.OTHER_LAYOUT, Status.NOT_FOUND),
        slot(1, other) + slot(0, b""): (Status.OTHER_MODEL, Status.OTHER_MODEL, Status.NOT_FOUND),
        slot(1, own) + slot(2, modal): (Status.OK, Status.OTHER_LAYOUT, Status.OK),
        slot(3, wide) + slot(2, own): (Status.OUT_OF_RANGE, Status.OUT_OF_RANGE, Status.OK),
    }
    got = subprocess.check_output([build_with(program, FLASH + UPGRADED)], input=b"".join(cases))
    assert list(got) == [status for statuses in cases.values() for status in statuses]


@pytest.fixture
def line(monkeypatch):
    """The program, and a way to reach its firmware over a line with given faults."""
    program = model(readout(classes=40, states=2), input={"kind": "binary", "size": 6}).program
    Path("firmware.elf").write_bytes(firmware.link(*generated(program)))
    machine = Machine("cortex-m4", Path("firmware.elf"))

    def connect(faults, seed=0):
        faulty = FaultyLine(machine, faults, seed)
        monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: faulty)
        return on_port(program, "line")

    return program, connect


def test_a_retried_request_never_learns_twice_nor_loads_wrongly(line):
    program, connect = line
    start = after_lessons(program).save()
    assert len(start) > 4 * PIECE.size
    with connect({}) as board:
        assert compare_learning(board, INPUTS[:3, :2], LABELS[:3], start=start).ok
        requests = board.board.link._port.writes
    for write_number in range(requests):
        chance = random.Random(write_number)
        faults = {chance.randrange(requests): chance.choice(RECOVERABLE), write_number: "reply: lost frame"}
        with connect(faults, write_number) as board:
            outcome = compare_learning(board, INPUTS[:3, :2], LABELS[:3], start=start)
            assert outcome.ok, (faults, outcome)
            assert board.board.link.retries > 0


def test_a_load_that_the_host_abandons_does_not_pass_for_a_state(line):
    program, connect = line
    checkpoint = after_lessons(program).save()
    with connect({}) as board:
        board.reset()
        board.board.link.request(Command.LOAD, PIECE.pack(len(checkpoint), 0, checkpoint))
        with pytest.raises(NtcError, match="holds nothing learned"):
            board.save()
        assert compare_exactly(board, INPUTS[:2, :2], LABELS).ok


def test_hil_pulls_what_a_cortex_m0_learned_and_pushes_it_back():
    """QEMU's Cortex-M0 faults on an unaligned access, and keeps its state between sessions as a board does."""
    np.savez("data.npz", inputs=INPUTS[:6], labels=LABELS[:6])
    np.savez("more.npz", inputs=INPUTS[6:], labels=LABELS[6:])
    layers = HIDDEN, bank(12, states=3, bits=[13, 6, 5]), readout(bits=[11, 12, 9], states=3, centre=0)
    cli("compile", net(*layers, data="data.npz"), "--board", "microbit")
    with in_qemu("microbit", Path("build/firmware.elf").read_bytes()) as port:
        assert "holds nothing learned" in refusal("hil", "--port", port, "--samples", "0", "--pull", "half.ntck")
        assert cli_json("hil", "--port", port)["labels_taught"] == 6
        cli("hil", "--port", port, "--pull", "half.ntck")  # which runs nothing
        assert not list(Path().glob("*-board-*"))
        cli("hil", "--port", port, "--samples", 1)  # which starts it afresh
    assert [path.read_bytes() for path in Path().glob("*-board-*.ntck")] == [Path("half.ntck").read_bytes()]
    cli("hil", "--port", SIM, "--data", "more.npz", "--push", "half.ntck", "--pull", "whole.ntck")
    assert Path("whole.ntck").read_bytes() == after_lessons(load(Path("net.yaml")).program).save()


def test_files_that_are_not_this_models_checkpoints_are_neither_loaded_nor_replaced():
    np.savez("data.npz", inputs=np.ones((1, 3, 5)))
    cli("run", net(bank(states=3), path="other.yaml"), "--data", "data.npz", "--save", "other.ntck")
    other, run = Path("other.ntck").read_bytes(), ("run", net(bank(states=2)), "--data", "data.npz")
    assert "other.ntck: this is a checkpoint of another model" in refusal(*run, "--load", "other.ntck")
    assert "net.yaml: this is not a checkpoint" in refusal(*run, "--load", "net.yaml")
    assert "no such file" in refusal(*run, "--load", "absent.ntck")
    assert "left as it is" in refusal(*run, "--save", "net.yaml")
    assert "left as it is" in refusal("hil", "net.yaml", "--port", SIM, "--pull", "other.ntck")
    assert "save the checkpoint to another" in refusal(*run, "--save", "a.npz", "-o", "a.npz")
    assert Path("other.ntck").read_bytes() == other
    cli(*run, "--save", "own.ntck")
    cli(*run, "--load", "own.ntck", "--save", "own.ntck")
    assert values(load(Path("net.yaml")).program, Path("own.ntck").read_bytes())["bank.clock"] == 6
    assert "no layer of this model learns" in refusal(
        "run", net(HIDDEN | {"weights": [1] * 5}), *run[2:], "--load", "own.ntck"
    )
