"""Code and parameters in RAM: what is copied, what it gains, and that every figure counts it."""

import io
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from helpers import EXAMPLE, cli, cli_json, in_qemu, tool
from ntc.backend.placement import Placement, place
from ntc.backend.tuning import Memory, Tuning
from ntc.build import firmware, platformio
from ntc.build.image import Image


def test_the_smallest_structs_go_first_and_ram_is_left_over():
    structs = {"large": 30_000, "small": 100, "middle": 9000}

    def placed(state, copies=10**6, ram=64_000, optimize="speed", section=None):
        return place(Tuning(optimize=optimize, memory=Memory(None, ram, copies, section)), structs, state)

    assert placed(1000) == Placement(("small", "middle", "large"))
    assert placed(1000, copies=40_099) == placed(20_000) == Placement(("small", "middle"))
    assert placed(1000, copies=40_100) == placed(1000) != placed(1001, copies=40_100)
    assert placed(56_000) == placed(1000, copies=0) == placed(1000, optimize="size") == Placement()
    assert placed(1000, section=".fast") == Placement(("small", "middle"), ".fast")
    assert placed(50_000, section=".fast") == Placement(("small",))


@pytest.mark.parametrize("compiler", firmware.COMPILERS)
def test_on_the_pico_copies_shorten_the_first_step_and_count_as_ram(compiler):
    tool(platformio.GCC)
    np.savez("few.npz", inputs=np.load(EXAMPLE.with_name("data.npz"))["inputs"][:1])
    runs = []
    for options in ([], ["--copy-to-ram", 0]):
        built = cli_json("compile", EXAMPLE, "--board", "pico", "--data", "few.npz", "--compiler", compiler, *options)
        run = cli_json("hil", "--port", "sim://pico")
        assert run["bit_exact"] and run["ram_bytes"] == built["ram_bytes"]
        assert run["cycles"]["max"] <= built["cycle_bound"]["max"]
        assert run["stack_bytes"] <= built["stack_bound_bytes"]
        assert f"NTC_COPIED_BYTES {built['copied_bytes']}u" in Path("build/harness/ntc_model.h").read_text()
        runs.append(run)
    copied, plain = runs
    assert copied["cycles"]["max"] < plain["cycles"]["max"] / 2
    assert copied["ram_bytes"] - plain["ram_bytes"] == copied["copied_bytes"] > plain["copied_bytes"] == 0
    assert copied["flash_bytes"] == pytest.approx(plain["flash_bytes"], rel=0.01)
    cli("hil", "--port", "sim://pico", "--max-ram", plain["ram_bytes"] + 500)


def test_start_up_makes_the_copies_and_the_board_reports_them():
    tool(platformio.GCC)
    np.savez("few.npz", inputs=np.load(EXAMPLE.with_name("data.npz"))["inputs"][:1, :5])
    built = cli_json("compile", EXAMPLE, "--board", "nucleo_f446re", "--data", "few.npz", "--compiler", "bundled")
    elf = Path(built["elf"]).read_bytes()
    image = Image(ELFFile(io.BytesIO(elf)))
    in_ram = [symbol.name for symbol in image.symbols if symbol.address in image.library()[1] and symbol.size]
    assert in_ram and all(name.endswith("_params") for name in in_ram)
    with in_qemu("nucleo_f446re", elf) as port:
        run = cli_json("hil", "--port", port, "--max-ram", built["ram_bytes"], status=1)  # the stack comes on top
    assert run["bit_exact"]
    assert [run[key] for key in ("ram_bytes", "flash_bytes")] == [built[key] for key in ("ram_bytes", "flash_bytes")]
    assert (
        cli_json("compile", EXAMPLE, "--board", "nucleo_f446re", "--clock", 16, "--compiler", "bundled")["copied_bytes"]
        == 0
    )
