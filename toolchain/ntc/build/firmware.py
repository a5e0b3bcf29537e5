"""Links the library with the serial harness, using the bundled compiler."""

import tempfile
from pathlib import Path

from ntc.build.elf import audit_elf
from ntc.codegen.context import Context
from ntc.codegen.render import Files, render
from ntc.errors import NtcError
from ntc.files import write_all
from ntc.resources import FIRMWARE
from ntc.targets import FirmwareLayout
from ntc_hil import zig

ELF = "firmware.elf"
C_FLAGS = ("-std=c99", "-O2", "-ffreestanding", "-fomit-frame-pointer")
REPRODUCIBLE = ("-fdebug-compilation-dir=.",)  # no scratch path in the ELF
CODE_ALLOWANCE = 64 * 1024  # of flash, beside the parameters


def compiler() -> str:
    return f"zig cc {zig.version()} {' '.join(C_FLAGS)}"


def harness_files(context: Context) -> Files:
    port = FIRMWARE / "ports" / _layout(context).port
    sources = sorted([*FIRMWARE.glob("*.[ch]"), *port.glob("*.[ch]")])
    files = {f"harness/{path.name}": path.read_bytes() for path in sources}
    return files | {f"harness/{name}": render(f"firmware/{name}", context) for name in ("ntc_model.h", "link.ld")}


def link(context: Context, library: Files) -> bytes:
    """The ELF, audited."""
    _check_fit(context)
    harness = harness_files(context)
    flags = [*_layout(context).zig_flags, *C_FLAGS, *REPRODUCIBLE]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_all(folder, library | harness)
        # link.ld tells the library's objects from the harness by their names.
        objects = {path: f"ntc-model-{Path(path).stem}.o" for path in library if path.endswith(".c")}
        for source, target in objects.items():
            zig.cc(*flags, "-c", source, "-o", target, folder=folder)
        sources = [path for path in harness if path.endswith(".c")]
        script = ["-T", "harness/link.ld", "-Wl,-e,ntc_reset"]
        zig.cc(*flags, *sources, *objects.values(), *script, "-o", ELF, folder=folder)
        elf = (folder / ELF).read_bytes()
    audit_elf(elf)
    return elf


def _layout(context: Context) -> FirmwareLayout:
    if context.target.firmware is None:
        raise NtcError(f"target {context.target.name} has no firmware; choose a Cortex-M target")
    return context.target.firmware


def _check_fit(context: Context) -> None:
    sizes = {layer.name: layer.flash_bytes for layer in context.layers}
    room = _layout(context).flash_bytes - CODE_ALLOWANCE
    if sum(sizes.values()) > room:
        largest = max(sizes, key=lambda name: sizes[name])
        raise NtcError(
            f"the parameters take {sum(sizes.values()):,} bytes, {sizes[largest]:,} of them in layer "
            f"{largest!r}, and the firmware has room for {room:,}; use narrower weights, or --target host"
        )
