from pathlib import Path

from ntc.commands.result import PathName, Result
from ntc.files import foreign, replace_all
from ntc.resources import EXAMPLES

EXAMPLE = "vowels"


def example(folder: PathName = EXAMPLE) -> Result:
    """Copy the example model, with its data and its training script, to a folder."""
    folder = Path(folder)
    files = {path.name: path.read_bytes() for path in (EXAMPLES / EXAMPLE).iterdir() if path.is_file()}
    for name, content in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise foreign(folder / name)
    replace_all(folder, {name: content for name, content in files.items() if not (folder / name).exists()})
    net = folder / "net.yaml"
    return Result(True, {"net": str(net)}, [("wrote", str(folder)), ("try", f"ntc hil {net} --port sim://cortex-m4")])
