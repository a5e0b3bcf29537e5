import dataclasses
import math
import os
import shlex
from pathlib import Path
from typing import Any

from ntc.backend.tuning import Optimize
from ntc.board_files import Board, default_board, load_board
from ntc.build import firmware, project
from ntc.build.fit import DoesNotFitError
from ntc.build.folder import DEFAULT_FOLDER, Manifest, publish
from ntc.build.host import load_sources
from ntc.codegen.render import Files
from ntc.commands.gates import agreement_link
from ntc.commands.result import Lines, PathName, Result, optional_path
from ntc.commands.sizes import linked, size_lines
from ntc.commands.subject import Subject, generate
from ntc.cost.bound import cycle_bound
from ntc.errors import NtcError, require_at_least
from ntc.files import relative_path
from ntc.ir.program import IntLayer
from ntc.targets import load_target
from ntc.verify.precision import weight_counts
from ntc.verify.recording import require_recording
from ntc.verify.selftest import selftest_file


def compile(
    net: PathName,
    *,
    target: str | None = None,
    board: PathName | None = None,
    clock: float | None = None,
    copy_to_ram: int | None = None,
    profile: bool = False,
    compiler: str | None = None,
    optimize: str = "speed",
    data: PathName | None = None,
    output: PathName = DEFAULT_FOLDER,
) -> Result:
    """Write the C library and, for a Cortex-M, the firmware that `ntc hil` talks to. It needs no network.

    `clock` is in MHz, and `copy_to_ram` in bytes. With `profile` the firmware counts the cycles of each layer.
    """
    net, folder, data_path = Path(net), Path(output), optional_path(data)
    if board is None and (clock is not None or copy_to_ram is not None or profile):
        raise NtcError("--clock, --copy-to-ram and --profile need a --board")
    if clock is not None and not math.isfinite(clock):
        raise NtcError("--clock needs a number of MHz")
    require_at_least(0, copy_to_ram=copy_to_ram)
    clock_hz = None if clock is None else round(clock * 1e6)
    named = None if board is None else load_board(os.fspath(board)).adjusted(clock_hz, copy_to_ram, profile)
    if named and target and load_target(target).name != named.core:
        raise NtcError(f"{named.name} has a {named.core}, not a {target}; leave out --target")
    compiler = firmware.choose_compiler(compiler, named)
    goal: Optimize = "size" if optimize.lower() == "size" else "speed"
    if goal != optimize.lower():
        raise NtcError(f"--optimize is {optimize!r}; choose speed or size")
    subject = generate(net, data_path, named or target, goal)
    context = subject.context
    for each in dict.fromkeys((subject.model.data, subject.samples)):
        require_recording(subject.model.graph, each)
    agreement = agreement_link(subject.model, subject.samples)
    judged = {"hash": context.program.hash_text, "links": [dataclasses.asdict(agreement)]}
    if agreement.ok is False:
        return Result(False, judged, [agreement.line(), ("wrote", "nothing")])

    try:
        files, sizes, size_text = _firmware(subject, named, compiler) if context.target.firmware else _host(subject)
    except DoesNotFitError as error:
        if board is None or not weight_counts(subject.model.graph):
            raise
        raise _with_tuning(error, net, board, data_path, subject.samples is not None) from None
    manifest = Manifest(
        net=relative_path(net, folder),
        data=relative_path(data_path, folder) if data_path else None,
        target=context.target.name,
        board=(named.name if named.built_in else relative_path(named.path, folder)) if named else None,
        clock_hz=clock_hz,
        copy_to_ram=copy_to_ram,
        profile=profile,
        compiler=compiler,
        optimize=goal,
        hash=context.program.hash_text,
    )
    publish(folder, subject.library | selftest_file(context) | project.package_files(context) | files, manifest)

    elf = str(folder / firmware.ELF) if firmware.ELF in files else None
    sampling = context.program.input_layout.sampling
    keys = ("name", "size", "flash_bytes", "ram_bytes")
    facts = {
        "name": context.prefix,
        **judged,
        "target": manifest.target,
        "board": named and named.name,
        "clock_hz": named and named.clock_hz,
        "period_us": sampling and sampling.period_us,
        "layers": [
            {key: getattr(layer, key) for key in keys} | _choices(context.program[layer.name])
            for layer in context.layers
        ],
        "checkpoint_bytes": context.checkpoint and context.checkpoint.layout.size,
        **sizes,
        "elf": elf,
    }
    where = f"{named.name} ({manifest.target} at {named.clock_hz / 1e6:g} MHz)" if named else manifest.target
    lines = [("model", f"{context.prefix} for {where}, hash {manifest.hash}"), agreement.line()]
    lines += [("period", f"{sampling.period_us:,.10g} us from step to step")] if sampling else []
    for layer in context.layers:
        cost = f"{layer.flash_bytes:9,} B flash {layer.ram_bytes:7,} B RAM"
        lines.append(("layer", f"{cost}   {layer.summary.partition(';')[0]}"))
        lines += _choice_lines(context.program[layer.name])
    if context.checkpoint:
        lines.append(("checkpoint", f"{context.checkpoint.layout.size:,} B"))
    lines += [*size_text, *([("tested", named.tested)] if named else [])]
    written = [str(folder / "src"), elf, str(folder / project.VENDOR_INI) if project.VENDOR_INI in files else None]
    return Result(True, facts, [*lines, ("wrote", ", ".join(filter(None, written)))])


def _with_tuning(error: DoesNotFitError, net: Path, board: PathName, data: Path | None, has_data: bool) -> NtcError:
    words = ["ntc", "tune", str(net), "--board", os.fspath(board), *(["--data", str(data)] if data else [])]
    advice = f"`{shlex.join(words)}` looks for narrower weights and state that fit"
    return NtcError(f"{error.finding} {advice}" + ("" if has_data else " (give it --data)"))


def _choices(layer: IntLayer) -> dict[str, object]:
    return {**layer.facts, **({"pin": layer.pin} if layer.pin else {})}


def _choice_lines(layer: IntLayer) -> Lines:
    facts = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in layer.facts.items())
    pin = f"so that every later release opens its checkpoints, add to {layer.name!r} in net.yaml: {layer.pin}"
    return [("", facts)] * bool(facts) + [("pin", pin)] * bool(layer.pin)


def _firmware(subject: Subject, named: Board | None, compiler: str) -> tuple[Files, dict[str, Any], Lines]:
    context = subject.context
    board = named or default_board(context.target)
    elf, sizes = linked(subject, board, compiler)
    files = project.harness_files(context, board, sizes.copied_bytes, project.harness_stack(sizes.stack_bound_bytes))
    files |= project.platformio_files(context, board)
    if board.bare_metal:
        files[firmware.ELF] = elf
    built_by = firmware.describe(compiler)
    runs_virtually = not board.bare_metal or board == default_board(context.target)
    bound = cycle_bound(context, subject.library, elf if runs_virtually else None, compiler)
    facts = {**dataclasses.asdict(sizes), "cycle_bound": bound.facts(), "compiler": built_by}
    return files, facts, [*size_lines(sizes), ("cycle bound", str(bound)), ("compiler", built_by)]


def _host(subject: Subject) -> tuple[Files, dict[str, Any], Lines]:
    context = subject.context
    ram = load_sources(context, subject.library).ffi.sizeof(f"{context.prefix}_state_t")
    flash = sum(layer.flash_bytes for layer in context.layers)
    lines = [("RAM", f"{ram:,} B of state"), ("flash", f"{flash:,} B of parameters, without code")]
    return {}, {"flash_bytes": flash, "ram_bytes": ram}, lines
