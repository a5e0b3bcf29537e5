import json
from pathlib import Path
from urllib.parse import quote

from ntc.commands.result import PathName, Result
from ntc.files import stamp, write_stamped
from ntc.frontend.json_schema import json_schema


def schema(*, output: PathName = "net.schema.json") -> Result:
    """Write the JSON Schema of net.yaml, with which an editor completes and checks keys."""
    text = json.dumps({"$comment": stamp("schema"), **json_schema()}, indent=1) + "\n"
    write_stamped(Path(output), text.encode(), "schema")
    use = f"start net.yaml with the line `# yaml-language-server: $schema={quote(Path(output).as_posix())}`"
    return Result(True, {"file": str(output)}, [("wrote", str(output)), ("to use it", use)])
