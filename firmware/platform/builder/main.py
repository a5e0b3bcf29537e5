"""Builds as a vendor's platform does without a framework, with the tools on the PATH."""

import os
import sys
from pathlib import Path
from typing import Any

from SCons.Script import AlwaysBuild, Default, DefaultEnvironment

env = DefaultEnvironment()
core = ["-mthumb", f"-mcpu={env.BoardConfig().get('build.cpu')}"]
# The bound on cycles finds declared loops by their lines. No folder of this computer goes into the ELF.
line_numbers = ["-g1", env.Literal(f"-fdebug-prefix-map={env['PROJECT_DIR']}=.")]  # one word, spaces and all
tools = {
    "AR": "ar",
    "AS": "as",
    "CC": "gcc",
    "CXX": "g++",
    "OBJCOPY": "objcopy",
    "RANLIB": "ranlib",
    "SIZETOOL": "size",
}
env.Replace(PROGNAME="firmware", PROGSUFFIX=".elf", **{key: f"arm-none-eabi-{tool}" for key, tool in tools.items()})
env.Append(
    CCFLAGS=[*core, "-Wall", "-ffunction-sections", "-fdata-sections", *line_numbers],
    LINKFLAGS=[*core, "-nostartfiles", "-Wl,--gc-sections"],
)

elf = env.BuildProgram()
image = env.Command("$BUILD_DIR/firmware.bin", elf, "$OBJCOPY -O binary $SOURCE $TARGET")
Default(elf)


def copy_to_drive(target: list[Any], source: list[Any], env: Any) -> None:
    """The board is programmed as the bytes arrive, so they must not wait in the system's cache."""
    if not env.get("UPLOAD_PORT"):
        sys.exit("Upload with `ntc flash`, which finds the board's drive")
    with Path(env["UPLOAD_PORT"], "firmware.bin").open("wb") as file:
        file.write(source[0].get_contents())
        file.flush()
        os.fsync(file.fileno())


custom = env.subst("$UPLOAD_PROTOCOL") == "custom"
upload = ["$UPLOADCMD" if custom else env.VerboseAction(copy_to_drive, "Copying")]
AlwaysBuild(env.Alias("upload", image, upload))
