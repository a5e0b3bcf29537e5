import dataclasses
from pathlib import Path
from typing import Any

from ntc.build import firmware
from ntc.build.elf import Sizes, read_sizes
from ntc.build.folder import DEFAULT_FOLDER, Manifest, publish, relative_path
from ntc.build.host import load_sources
from ntc.commands.result import PathName, Result, optional_path
from ntc.commands.subject import generate
from ntc.targets import DEFAULT_TARGET
from ntc.verify.recording import require_recording


def compile(
    net: PathName,
    *,
    target: str = DEFAULT_TARGET,
    data: PathName | None = None,
    output: PathName = DEFAULT_FOLDER,
) -> Result:
    """Write the C library and, for a Cortex-M target, the firmware that `ntc hil` talks to."""
    net, folder, data_path = Path(net), Path(output), optional_path(data)
    subject = generate(net, data_path, target)
    context = subject.context
    require_recording(subject.model.graph, subject.samples)
    model_hash = f"{context.program.hash:016x}"

    layers = [
        {
            "name": layer.name,
            "size": layer.size,
            "flash_bytes": layer.flash_bytes,
            "ram_bytes": layer.ram_bytes,
        }
        for layer in context.layers
    ]
    facts: dict[str, Any] = {
        "name": context.prefix,
        "hash": model_hash,
        "target": context.target.name,
        "layers": layers,
    }
    lines = [("model", f"{context.prefix} for {context.target.name}, hash {model_hash}")]
    lines += [
        (
            "layer",
            f"{layer.flash_bytes:9,} B flash {layer.ram_bytes:7,} B RAM   {layer.summary.partition(';')[0]}",
        )
        for layer in context.layers
    ]
    files = dict(subject.library)
    if context.target.firmware:
        files |= {**firmware.harness_files(context), firmware.ELF: subject.elf()}
        sizes = read_sizes(files[firmware.ELF])
        facts |= {
            **dataclasses.asdict(sizes),
            "elf": str(folder / firmware.ELF),
            "compiler": firmware.compiler(),
        }
        lines += size_lines(sizes)
    else:
        ram = load_sources(context, subject.library).ffi.sizeof(f"{context.prefix}_state_t")
        flash = sum(layer.flash_bytes for layer in context.layers)
        facts |= {"flash_bytes": flash, "ram_bytes": ram, "elf": None}
        lines += [("RAM", f"{ram:,} B of state"), ("flash", f"{flash:,} B of parameters, without code")]

    manifest = Manifest(
        net=relative_path(net, folder),
        data=relative_path(data_path, folder) if data_path else None,
        target=context.target.name,
        hash=model_hash,
    )
    publish(folder, files, manifest)
    lines.append(("wrote", ", ".join(filter(None, [str(folder / "src"), facts["elf"]]))))
    return Result(True, facts, lines)


def size_lines(sizes: Sizes) -> list[tuple[str, str]]:
    return [
        ("RAM", f"{sizes.ram_bytes:,} B for the model; {sizes.firmware_ram_bytes:,} B with the test harness"),
        (
            "flash",
            f"{sizes.flash_bytes:,} B for the model; {sizes.firmware_flash_bytes:,} B with the test harness",
        ),
    ]
