"""Runs PlatformIO on a project, with its telemetry and its update check off."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from platformio.exception import PlatformioException
from platformio.project.config import ProjectConfig

from ntc.board_files import Board
from ntc.build.project import OFFLINE_INI
from ntc.errors import NtcError

GCC = "arm-none-eabi-gcc"
SILENCE_S = 120  # it retries a registry that it cannot reach without a word
TIMEOUT_S = 3600  # a first build with a vendor's platform downloads a toolchain
LINES_SHOWN = 20
QUIET = {"PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no", "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true"}


def gcc_fault() -> str | None:
    """Why the gcc on the PATH cannot build firmware."""
    if shutil.which(GCC) is None:
        return f"{GCC} is not on the PATH; install it (Debian: gcc-arm-none-eabi)"
    if not Path(_ask_gcc("-print-file-name=libc.a")).is_absolute():
        return f"{GCC} has no newlib; install that (Arch: arm-none-eabi-newlib; Homebrew: the cask gcc-arm-embedded)"
    return None


def has_gcc() -> bool:
    return gcc_fault() is None


def gcc_version() -> str:
    return _ask_gcc("-dumpversion")


def _ask_gcc(option: str) -> str:
    return subprocess.run([GCC, option], capture_output=True, text=True, check=False).stdout.strip()


def built_elf(folder: Path, ini: str, board: Board) -> Path:
    return folder / (".pio/offline" if ini == OFFLINE_INI else ".pio/build") / board.name / "firmware.elf"


def upload_settings(folder: Path, ini: str, board: Board) -> dict[str, str]:
    """What user.ini says of the upload."""
    try:
        config = ProjectConfig(str(folder / ini), parse_extra=False)
        if (folder / "user.ini").is_file():
            config.read(str(folder / "user.ini"), parse_extra=False)
        keys = ("upload_protocol", "upload_port", "upload_command")
        return {key: value for key in keys if (value := config.get(f"env:{board.name}", key, None))}
    except PlatformioException as error:
        raise NtcError(f"{folder / 'user.ini'}: {error}") from None


def run(folder: Path, ini: str, *arguments: str) -> None:
    if "$" in str(folder.resolve()):
        raise NtcError(f"{folder.resolve()}: PlatformIO cannot build under a path with a $ in it; compile elsewhere")
    if ini != OFFLINE_INI:
        _run(folder, ini, arguments, dict(os.environ))
        return
    # The user's settings would send the stand-in for SCons to their own packages, and the ELF elsewhere.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PLATFORMIO_")}
    with tempfile.TemporaryDirectory() as core:  # one that is kept would remember where the project once lay
        _run(folder, ini, arguments, environment | {"PLATFORMIO_CORE_DIR": core})


def _run(folder: Path, ini: str, arguments: tuple[str, ...], environment: dict[str, str]) -> None:
    command = [sys.executable, "-P", "-m", "platformio", "run", "--project-conf", str(folder.resolve() / ini)]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*command, *arguments],
            cwd=folder,
            env=environment | QUIET,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = _wait(process, log.fileno())
        finally:
            if process.poll() is None:
                _end(process)
        log.seek(0)
        lines = log.read().decode(errors="replace").splitlines()
    if status is None:
        raise NtcError(
            f"PlatformIO stalled, and was stopped. It needs the internet to download a platform. It last printed:\n"
            f"{_ending(lines)}"
        )
    if status:
        raise NtcError(f"PlatformIO failed:\n{_ending(lines)}")


def _wait(process: "subprocess.Popen[bytes]", log: int) -> int | None:
    """The exit status, or None if it takes too long."""
    start = heard = time.monotonic()
    size = 0
    while (now := time.monotonic()) < min(heard + SILENCE_S, start + TIMEOUT_S):
        try:
            return process.wait(0.2)
        except subprocess.TimeoutExpired:
            if os.fstat(log).st_size > size:
                heard, size = now, os.fstat(log).st_size
    return None


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With the compilers and uploaders that it started."""
    if sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _ending(lines: list[str]) -> str:
    return "\n".join(f"  {line}" for line in list(filter(str.strip, lines))[-LINES_SHOWN:])
