"""What the benchmarks of learners share: from the content of a net.yaml to its generated C, running on the host."""

import json
import runpy
import sys
import tempfile
from pathlib import Path

from ntc.build.host import load_shared
from ntc.codegen.context import Context
from ntc.engines.host import HostEngine
from ntc.frontend.load import Model, load
from ntc.targets import load_target


def model_of(**net: object) -> Model:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "net.yaml")
        path.write_text(json.dumps(net))
        return load(path)


def bank(synapses: int, **keys: object) -> Model:
    return model_of(layers=[{"name": "bank", "type": "consolidation", "synapses": synapses, **keys}])


def in_c(model: Model) -> HostEngine:
    return HostEngine(load_shared(Context.of(model.program, load_target("host"))))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def run_part(study: str, *parts: str) -> None:
    """Runs the module of a study's folder that the first argument names, as a script with the other arguments."""
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        raise SystemExit(f"usage: python benchmarks/{study} {' | '.join(parts)}")
    runpy.run_module(f"{study}.{sys.argv.pop(1)}", run_name="__main__")
