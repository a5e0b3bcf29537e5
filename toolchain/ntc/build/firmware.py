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
ALLOWANCE = 64 * 1024  # of each memory, for code, scratch space and the harness


def compiler() -> str:
    return f"zig cc {zig.version()} {' '.join(C_FLAGS)}"


def harness_files(context: Context) -> Files:
    port = FIRMWARE / "ports" / _layout(context).port
    sources = sorted([*FIRMWARE.glob("*.[ch]"), *port.glob("*.[ch]")])
    files = {f"harness/{path.name}": path.read_bytes() for path in sources}
    return files | {
        f"harness/{name}": render(f"firmware/{name}", context, firmware=_layout(context))
        for name in ("ntc_model.h", "link.ld")
    }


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
    audit_elf(elf, "the firmware")
    return elf


def _layout(context: Context) -> FirmwareLayout:
    if context.target.firmware is None:
        raise NtcError(f"target {context.target.name} has no firmware; choose a Cortex-M target")
    return context.target.firmware


def _check_fit(context: Context) -> None:
    layout = _layout(context)
    flash = {layer.name: layer.flash_bytes for layer in context.layers}
    ram = {layer.name: layer.ram_bytes for layer in context.layers}
    for memory, sizes, room in (("flash", flash, layout.flash_bytes), ("RAM", ram, layout.ram_bytes)):
        if sum(sizes.values()) > room - ALLOWANCE:
            largest = max(sizes, key=sizes.__getitem__)
            raise NtcError(
                f"the layers take {sum(sizes.values()):,} bytes of {memory}, {sizes[largest]:,} of them in "
                f"{largest!r}, and the firmware has room for {room - ALLOWANCE:,}; shrink it, or use --target host"
            )
