"""Sets up what `--port` names: a virtual board with its firmware, or a real one."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ntc.board_files import Board, built_in_boards, default_board, load_board
from ntc.build import destination, drives
from ntc.build.elf import read_sizes
from ntc.build.fit import check_fit
from ntc.build.folder import last_build, read_manifest
from ntc.checkpoints.files import write_checkpoint
from ntc.commands.compile import compile
from ntc.commands.flash import upload as upload_build
from ntc.commands.subject import Subject, board_of_build, open_subject
from ntc.engines.board import BoardEngine, on_port, on_qemu, on_virtual_board
from ntc.engines.numpy_models import IntEngine
from ntc.errors import NtcError
from ntc.targets import load_target, target_names
from ntc_hil.errors import NothingLearnedError
from ntc_hil.virtual.machine import find_core

COUNT_INSTRUCTIONS = "count=instructions"
RECONNECT_S = 15

log = logging.getLogger("ntc")


@dataclass(frozen=True)
class PortSetup:
    subject: Subject
    connect: Callable[[], contextlib.AbstractContextManager[BoardEngine]]
    elf: bytes | None = None  # known only where ntc loads the firmware itself
    clock_hz: int | None = None  # of the real board that a virtual one stands for


def set_up(net: Path | None, data: Path | None, port: str, upload: bool, draw: int = 0) -> PortSetup:
    """`draw` is as for `load`, on a virtual board."""
    scheme, _, place = port.partition("://")
    if scheme.lower() == "sim":
        return _unicorn(net or last_build(), data, place, draw)
    if scheme.lower() == "qemu":
        return _qemu(net or last_build(), data, place, draw)
    subject = open_subject(net or last_build(), data, None)
    if upload:
        _upload(net or last_build(), data, port)
    elif not destination.port_exists(port) and (picos := drives.picos_in_bootsel()):
        raise NtcError(
            f"there is no port {port}. The Pico at {picos[0]} is in BOOTSEL mode, and has none until it has firmware: "
            "run `ntc flash`, or add --flash"
        )
    elif subject.edited:
        log.warning("the build's sources have been edited; unless they were flashed since, the board runs the old ones")
    return PortSetup(subject, lambda: _real_board(subject, port, RECONNECT_S if upload else 0))


@contextlib.contextmanager
def _real_board(subject: Subject, port: str, wait_s: float) -> Iterator[BoardEngine]:
    """A run starts the board afresh, so what it has learned until then is first saved."""
    program = subject.context.program

    def keep_what_it_learned() -> None:
        untaught, path = IntEngine(program), Path(f"{subject.context.prefix}-board-{program.hash_text}.ntck")
        untaught.reset()
        with contextlib.suppress(NothingLearnedError):
            if (learned := engine.save()) != untaught.save():
                write_checkpoint(path, learned, program)
                log.warning(f"what the board had learned is kept as {path}; to go on from there, use --push")

    with on_port(program, port, wait_s) as engine:
        engine.before_first_reset = keep_what_it_learned if program.learners else None
        yield engine


def _unicorn(net: Path, data: Path | None, place: str, draw: int) -> PortSetup:
    name, _, option = place.partition("?")
    if option.lower() not in ("", COUNT_INSTRUCTIONS):
        raise NtcError(f"sim://{place}: the only option is ?{COUNT_INSTRUCTIONS}")
    is_core = name.lower() in target_names() or name.lower().startswith("cortex")
    board = default_board(load_target(name)) if is_core else load_board(name)
    find_core(board.core)
    subject = _subject(net, data, board, draw)
    built_for = subject.board
    if built_for and (built_for.core == board.core if is_core else built_for.path.samefile(board.path)):
        board = built_for  # with the options of `compile`
    setup = virtual(subject, board, **({"count": "instructions"} if option else {}))
    if setup.elf and board != default_board(board.target):
        sizes = read_sizes(setup.elf)
        check_fit(subject.context, board, {"flash": sizes.flash_bytes, "RAM": sizes.ram_bytes})
    return setup


def virtual(subject: Subject, board: Board, **options: str) -> PortSetup:
    """The virtual board has one kind of UART and room for any model. It takes the rest of a board as data."""
    elf = subject.elf(default_board(board.target))
    program, flash = subject.context.program, board.memory.flash
    return PortSetup(subject, lambda: on_virtual_board(program, board.core, elf, flash, **options), elf, board.clock_hz)


def _qemu(net: Path, data: Path | None, name: str, draw: int) -> PortSetup:
    emulated = [board for board in built_in_boards() if board.qemu]
    for_core = [board for board in emulated if board.core == name.lower()]
    board = for_core[0] if name.lower() in target_names() and for_core else load_board(name)
    if not (machine := board.qemu) or not board.bare_metal:
        raise NtcError(f"QEMU has no machine for {board.name}; choose from {', '.join(b.name for b in emulated)}")
    subject = _subject(net, data, board, draw)
    if subject.board and subject.board.qemu == machine:
        board = subject.board  # so that its own ELF runs
    elf = subject.elf(board)
    return PortSetup(subject, lambda: on_qemu(subject.context.program, machine, elf), elf)


def _subject(net: Path, data: Path | None, board: Board, draw: int) -> Subject:
    """A build's library is linked as it is, for whichever core."""
    return open_subject(net, data, None if net.is_dir() else board, draw)


def _upload(net: Path, data: Path | None, port: str) -> None:
    """A model is compiled into the last build, which knows the board and holds the user's settings."""
    if not net.is_dir():
        try:
            board = board_of_build(last_build())
        except NtcError:
            board = None
        if board is None:
            raise NtcError(f"--flash needs to know the board; first run `ntc compile {net} --board BOARD`")
        last = read_manifest(last_build())
        compiled = compile(
            net,
            board=board.path,
            clock=last.clock_hz and last.clock_hz / 1e6,
            copy_to_ram=last.copy_to_ram,
            profile=last.profile,
            compiler=last.compiler,
            optimize=last.optimize,
            data=data,
            output=last_build(),
        )
        if not compiled.ok:
            raise NtcError(f"{net} was not flashed, as it does not compile:\n{compiled}")
    flashed = upload_build(net if net.is_dir() else last_build(), serial_port=port)
    log.warning(f"flashed {flashed['board']}" + f" through {flashed['upload_port']}" * bool(flashed["upload_port"]))
