"""The files around the library in a build folder: its package descriptions, the harness, the PlatformIO project."""

from pathlib import PurePosixPath

from ntc.board_files import Board
from ntc.codegen.context import Context
from ntc.codegen.render import Files, library_paths, render
from ntc.files import checksum
from ntc.resources import FIRMWARE

PACKAGES = ("library.json", "library.properties", "CMakeLists.txt", "zephyr/module.yml", "misra.txt")
VENDOR_INI, OFFLINE_INI = "platformio.ini", "offline.ini"
STACK_BYTES = 2048  # of the harness, unless the library needs more
SPARE_STACK_BYTES = 512  # for the harness's own frames and an interrupt


def c_sources(context: Context) -> list[str]:
    return [path for path in library_paths(context) if path.endswith(".c")]


def selftest_path(context: Context) -> str:
    """A source for products alone. ntc's own firmware compares every word instead, and its sizes leave this out."""
    return f"src/{context.prefix}_selftest.c"


def defines(context: Context, board: Board) -> list[str]:
    """For the library's compiler. Its sources stay the same."""
    return [f"-D{context.prefix.upper()}_PROFILE=ntc_harness_mark"] * board.profiled


def package_files(context: Context) -> Files:
    """With these, the folder is a library for PlatformIO, Arduino, CMake and Zephyr, and lists its deviations."""
    sources = [*c_sources(context), selftest_path(context)]
    return {path: render(f"package/{path}", context, sources=sources) for path in PACKAGES}


def harness_stack(library_bytes: int) -> int:
    """The library gets a quarter more than its bound, as another compiler may build the project."""
    return STACK_BYTES * -(-(library_bytes * 5 // 4 + SPARE_STACK_BYTES) // STACK_BYTES)


def harness_files(context: Context, board: Board, copied_bytes: int = 0, stack_bytes: int = STACK_BYTES) -> Files:
    """`copied_bytes` is for firmware whose linker script is not ntc's, and so cannot tell that size."""
    files = {path.name: path.read_bytes() for path in sorted(FIRMWARE.glob("*.[ch]"))}
    generated = ["ntc_model.h", "ntc_board.h"]
    if board.bare_metal:
        files["ntc_port.c"] = board.port_text
        generated.append("link.ld")
    else:
        files["harness.ino"] = board.port_text  # a sketch bears its folder's name
        del files["ntc_startup.c"]
    # PlatformIO names objects in either way, by platform.
    objects = [PurePosixPath(path).stem + ending for path in c_sources(context) for ending in (".o", ".c.o")]
    sizes = {"copied_bytes": copied_bytes, "stack_bytes": stack_bytes}
    files |= {name: render(f"firmware/{name}", context, board=board, objects=objects, **sizes) for name in generated}
    return {f"harness/{name}": content for name, content in files.items()}


def platformio_files(context: Context, board: Board) -> Files:
    """One project file for the vendor's platform, and one for ntc's own, which needs no download."""
    script = harness_files(context, board).get("harness/link.ld", b"")
    facts = {"board": board, "cpu": board.target.core.gcc_cpu, "script_checksum": checksum(script)}
    facts["defines"] = defines(context, board)
    files = {}
    if board.platformio:
        files[VENDOR_INI] = render("firmware/platformio.ini", context, offline=False, **facts)
    if board.bare_metal:
        files[OFFLINE_INI] = render("firmware/platformio.ini", context, offline=True, **facts)
        platform = (path for path in sorted((FIRMWARE / "platform").rglob("*")) if path.suffix in (".json", ".py"))
        files |= {path.relative_to(FIRMWARE).as_posix(): path.read_bytes() for path in platform}
    return files
