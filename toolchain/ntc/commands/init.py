from pathlib import Path

from ntc.commands.result import PathName, Result, optional_path
from ntc.errors import NtcError, amount
from ntc.files import check_writable, relative_path, write_stamped
from ntc.frontend.load import load_nir
from ntc.frontend.nir_metadata import metadata_summary
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.frontend.yaml_writer import net_yaml
from ntc.verify.recording import match_recording


def init(
    model: PathName,
    *,
    data: PathName | None = None,
    framework: str | None = None,
    dt: float | None = None,
    weights: int = 16,
    state: int = 32,
    time_first: bool | None = None,
    bin: float | None = None,
    sensor: tuple[int, int, int] | None = None,
    output: PathName = "net.yaml",
) -> Result:
    """Settle the conventions and ranges of a NIR model, and write them to a net.yaml."""
    model, output, data_path = Path(model), Path(output), optional_path(data)
    if model.suffix.lower() in (".yaml", ".yml"):
        raise NtcError(f"{model}: init writes such a file from a NIR model; go on with `ntc check {model}`")
    check_writable(output, "init")
    source = YamlSource(model)
    layout = {"time_first": time_first, "bin": bin, "sensor": sensor}
    keys = {"framework": framework, "dt": dt, "precision": {"weights": weights, "state": state}, "data_format": layout}
    spec = source.validate(NetSpec, keys)
    loaded = load_nir(model, spec, source, data_path)
    assert loaded.conventions is not None

    assumed = {layer.name: layer.assumed | loaded.graph.measured.get(layer.name, {}) for layer in loaded.program.layers}
    paths = {key: relative_path(path, output.parent) for key, path in (("model", model), ("data", data_path)) if path}
    write_stamped(output, net_yaml(loaded.conventions, loaded.graph.layers[0], paths, assumed, "init").encode(), "init")

    name = loaded.conventions.reading.framework.name
    evidence, rounded = "its defaults; no recording has confirmed them", None
    if loaded.data is not None and loaded.data.recordings:
        rounded = list((loaded.conventions.match or match_recording(loaded.graph, loaded.data)).rounded)
        evidence = f"they reproduce the recording, over {amount(len(loaded.data), 'sample')}"
        evidence += f" ({len(rounded)} up to float32 rounding)" if rounded else ""
    lines = [
        ("conventions", f"{name}: {evidence}"),
        *([("unchecked", drops)] if rounded is None and (drops := loaded.conventions.reading.framework.drops) else []),
        *([("metadata", said)] if (said := metadata_summary(loaded.conventions.reading.wiring.file)) else []),
        *(("layer", str(layer)) for layer in loaded.graph.layers),
    ]
    facts = {
        "net": str(output),
        "framework": name,
        "matched": rounded is not None,
        "rounded_samples": rounded,
    }
    return Result(True, facts, [*lines, ("wrote", str(output))])
