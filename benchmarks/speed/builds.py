"""Compiles a peer with the compiler and flags that ntc's own firmware gets."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from ntc.backend.tuning import Memory
from ntc.build import firmware
from ntc.ir.arrays import Ints
from ntc.ops.window import Window
from ntc.targets import load_target
from ntc_hil import zig
from speed import packing
from speed.layout import Layer, Tables

SOURCES = Path(__file__).with_name("c")
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(SOURCES),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    extensions=["jinja2.ext.do"],
)
WITH_FPU = {"cortex-m4": ("-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp")}


def build(
    template: str,
    core: str,
    flags: Sequence[str],
    tables: Tables | None = None,
    /,
    *,
    floats: bool = False,
    **context: object,
) -> bytes:
    """The ELF, which is kept for the next run. Later flags override ntc's."""
    tables = Tables(Memory()) if tables is None else tables
    helpers = {"packing": packing, "tap_offsets": _tap_offsets}
    source = TEMPLATES.get_template(template).render(tables=tables, floats=floats, **helpers, **context)
    script = TEMPLATES.get_template("link.ld.j2").render(code_in_ram=tables.placement.code_section)
    files = {"peer.c": source.encode(), "link.ld": script.encode()}
    files |= {f"{name}.bin": values.tobytes() for name, values in tables.items()}
    files |= {path.name: path.read_bytes() for path in sorted(SOURCES.glob("shim/*.h"))}
    target = (*firmware.ZIG_TARGET, f"-mcpu={load_target(core).core.zig_cpu}")
    arguments = [*(WITH_FPU.get(core, target) if floats else target), *firmware.C_FLAGS, "-fno-strict-aliasing", *flags]

    key = hashlib.sha256(b"\0".join([" ".join([zig.version(), *arguments]).encode(), *files.values()])).hexdigest()
    kept = zig.cache_folder() / "benchmarks" / f"{key[:32]}.elf"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
            folder = Path(scratch)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            link = ("-T", "link.ld", "-Wl,-e,peer_step", "-Wl,--gc-sections", "-ffunction-sections")
            zig.cc(*arguments, "-I.", "peer.c", *link, "-o", "peer.elf", folder=folder)
            (folder / "peer.elf").replace(kept)
    return kept.read_bytes()


def _tap_offsets(window: Window, source: Layer) -> Ints:
    return np.where(window.reads == window.plane, -1, window.reads * (window.channels if source.positions > 1 else 1))
