"""Runs firmware in QEMU, with its UART on a pseudo-terminal."""

import contextlib
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ntc_hil.errors import NtcError

PROGRAM = "qemu-system-arm"
START_S = 30
ICOUNT = "shift=7"  # each instruction takes 128 ns of the machine's time, so that SysTick counts instructions


@contextlib.contextmanager
def running(machine: str, uart: int, elf: Path, *, count: bool = True) -> Iterator[str]:
    """Gives the terminal's path. `uart` numbers the machine's serial ports from 0."""
    if shutil.which(PROGRAM) is None:
        raise NtcError(f"{PROGRAM} is not on the PATH; install it (Debian: qemu-system-arm), or use sim://cortex-m4")
    command = [PROGRAM, "-machine", machine, "-kernel", str(elf), "-display", "none", "-monitor", "stdio"]
    command += ["-nic", "none", *["-serial", "null"] * uart, "-serial", "pty", *["-icount", ICOUNT] * count]
    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, bufsize=0)
        try:
            # A terminal that is opened before the machine runs may never be read, so wait for this answer too.
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(b"info status\n")  # type: ignore[union-attr]
            deadline = time.monotonic() + START_S
            while not (
                named := re.search(r"(?s)redirected to (\S+) .*status: running", log.read_text(errors="replace"))
            ):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise NtcError(f"{PROGRAM} did not start the machine {machine}: {log.read_text().strip()}")
                time.sleep(0.02)
            yield named[1]
        finally:
            process.kill()
            process.communicate()
