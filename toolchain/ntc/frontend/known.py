"""The labelled data that a learner starts from."""

from pathlib import Path

from ntc.frontend.schema import NetSpec


def with_known_as_data(spec: NetSpec, folder: Path) -> NetSpec:
    """Without `data`, a `known` file settles the model, which is then the same whatever samples are run."""
    names = (entry.get("known") for entry in spec.layers or [])
    first = next((name for name in names if isinstance(name, str) and (folder / name).is_file()), None)
    return spec.model_copy(update={"data": spec.data or first})
