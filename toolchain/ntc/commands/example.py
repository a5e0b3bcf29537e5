from pathlib import Path

from ntc.atomic import changing, replace_all
from ntc.commands.result import PathName, Result
from ntc.errors import NtcError, suggest
from ntc.files import foreign
from ntc.resources import EXAMPLES

DEFAULT = "vowels"


def example(folder: PathName | None = None, *, name: str | None = None) -> Result:
    """Copy an example, with its data and its scripts, to a folder. Each of `name` and `folder` implies the other."""
    names = sorted(path.parent.name for path in EXAMPLES.glob("*/net.yaml"))
    if name is None:
        name = Path(folder).name if folder and Path(folder).name in names else DEFAULT
    if name.lower() not in names:
        raise NtcError(f"there is no example {name!r}; {suggest(name, names)}")
    folder = Path(name.lower() if folder is None else folder)
    files = {path.name: path.read_bytes() for path in (EXAMPLES / name.lower()).iterdir() if path.is_file()}
    with changing(folder):
        for file, content in files.items():
            if (folder / file).exists() and (folder / file).read_bytes() != content:
                raise foreign(folder / file)
        replace_all(folder, {file: content for file, content in files.items() if not (folder / file).exists()})
    net = folder / "net.yaml"
    return Result(True, {"net": str(net)}, [("wrote", str(folder)), ("try", f"ntc hil {net} --port sim://cortex-m4")])
