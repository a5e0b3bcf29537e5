import difflib
import shlex
from pathlib import Path

from ntc.atomic import changing, replace_all
from ntc.commands.result import PathName, Result
from ntc.errors import NtcError, suggest
from ntc.files import check_parents, foreign
from ntc.resources import EXAMPLES

DEFAULT = "vowels"
TYPO_LIKENESS = 0.75  # that of four letters with two swapped


def example(folder: PathName | None = None, *, name: str | None = None) -> Result:
    """Copy an example, with its data and its scripts, to a folder. Each of `name` and `folder` implies the other."""
    names = sorted(path.parent.name for path in EXAMPLES.glob("*/net.yaml"))
    name = _implied(Path(folder or DEFAULT), names) if name is None else name.lower()
    if name not in names:
        raise NtcError(f"there is no example {name!r}; {suggest(name, names)}")
    folder = Path(name if folder is None else folder)
    net = folder / "net.yaml"
    files = {path.name: path.read_bytes() for path in (EXAMPLES / name).iterdir() if path.is_file()}
    with changing(folder):
        check_parents(net)
        for file, content in files.items():
            if (folder / file).exists() and (folder / file).read_bytes() != content:
                raise foreign(folder / file)
        replace_all(folder, {file: content for file, content in files.items() if not (folder / file).exists()})
    lines = [
        ("wrote", f"the example {name} to {folder}"),
        ("try", f"ntc hil {shlex.quote(str(net))} --port sim://cortex-m4"),
        ("others", ", ".join(other for other in names if other != name)),
    ]
    return Result(True, {"net": str(net)}, lines)


def _implied(folder: Path, names: list[str]) -> str:
    """A folder whose name is nearly an example's must not get the default instead."""
    word = folder.name.lower()
    nearest = next(iter(difflib.get_close_matches(word, names, n=1, cutoff=TYPO_LIKENESS)), DEFAULT)
    if nearest not in (word, DEFAULT):
        raise NtcError(f"there is no example {word!r}; did you mean {nearest!r}? For a folder of that name, add --name")
    return nearest
