"""Builds as a vendor's platform does without a framework, with the tools on the PATH."""

from SCons.Script import AlwaysBuild, Default, DefaultEnvironment

env = DefaultEnvironment()
core = ["-mthumb", f"-mcpu={env.BoardConfig().get('build.cpu')}"]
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
    CCFLAGS=[*core, "-Wall", "-ffunction-sections", "-fdata-sections"],
    LINKFLAGS=[*core, "-nostartfiles", "-Wl,--gc-sections"],
)

elf = env.BuildProgram()
image = env.Command("$BUILD_DIR/firmware.bin", elf, "$OBJCOPY -O binary $SOURCE $TARGET")
Default(elf)

if env.subst("$UPLOAD_PROTOCOL") == "custom":
    upload = ["$UPLOADCMD"]
else:
    upload = [env.VerboseAction(env.AutodetectUploadPort, "Looking for the board's drive"), env.UploadToDisk]
AlwaysBuild(env.Alias("upload", image, upload))
