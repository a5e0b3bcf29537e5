"""Prints the table of README.md: certified shares at each weight width, and the cost in float runs.

python benchmarks/certificates FOLDER

FOLDER has a folder for each model, with model.nir and data.npz. A name that holds no framework's is snnTorch's.
"""

import argparse
import functools
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that the package is found when its folder is run

from compiled import print_head, print_row

import ntc
from ntc.certificates.network import Network
from ntc.certificates.spikes import certify_spikes
from ntc.engines.numpy_models import FloatEngine
from ntc.frontend.load import load

FRAMEWORKS = ("norse", "sinabs", "rockpool", "spikingjelly")
WIDTHS = (8, 16, 32)
TIMINGS = 3


def initialise(case: Path, net: Path) -> None:
    """Norse's files do not hold their step, so a case.json may state it as {"stepper": {"dt": ...}}."""
    described = json.loads((case / "case.json").read_text()) if (case / "case.json").is_file() else {}
    clue = f"{case.name} {described.get('framework', '').partition(' ')[0].lower()}"
    framework = next((name for name in FRAMEWORKS if name in clue), "snntorch")
    init = functools.partial(ntc.init, case / "model.nir", data=case / "data.npz", framework=framework, output=net)
    try:
        init()
    except ntc.NtcError:
        init(dt=described.get("stepper", {}).get("dt"))


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def float_runs(net: Path) -> float:
    """The time of the spike certificate, its set-up and its own float run included, over that of a float run."""
    model = load(net)
    assert model.data is not None
    graph, program, inputs = model.graph, model.program, model.data.inputs

    def run() -> None:
        for _ in FloatEngine(graph).steps(inputs):
            pass

    def certify() -> None:
        network = Network.of(graph, program)
        for start in range(0, len(inputs), network.batch):
            certify_spikes(network, inputs[start : start + network.batch])

    runs, certificates = zip(*((seconds(run), seconds(certify)) for _ in range(TIMINGS)), strict=True)
    return float(min(certificates) / min(runs))


def row(case: Path) -> list[str]:
    cells = []
    with tempfile.TemporaryDirectory() as scratch:
        initialise(case, settled := Path(scratch, "net.yaml"))
        for bits in WIDTHS:
            net = Path(scratch, f"{bits}.yaml")
            # Without `data`, weights are rounded to nearest, so that every sample is one that rounding did not see.
            net.write_text(re.sub(r"(?m)^data:.*", "", settled.read_text()).replace("weights: 16", f"weights: {bits}"))
            result = ntc.certify(net, data=case / "data.npz")
            if not result.ok:
                raise SystemExit(f"{case.name} at {bits} bits:\n{result}")
            seen = result["observed"]
            pairs = [
                (result["spikes_certified_share"], seen["identical_spikes_share"]),
                (result["class_certified_share"], seen["same_class_share"]),
            ]
            cells += [" / ".join(f"{round(100 * share, 1):g}" for share in pair) for pair in pairs]
        cost = float_runs(settled)
    return [case.name, str(len(result["samples"])), *cells, f"{cost:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    models = sorted(parser.parse_args().folder.glob("*/model.nir"))
    if not models:
        parser.error("the folder has no */model.nir")
    columns = ["Samples", *(f"{what}, {bits} bits" for bits in WIDTHS for what in ("Spikes", "Class")), "Float runs"]
    print_head("Model", *columns)
    refused = []
    for model in models:
        try:
            print_row(*row(model.parent))
        except ntc.NtcError as error:
            refused.append(f"{model.parent.name} does not compile: {error}")
    print("", *refused, sep="\n")


if __name__ == "__main__":
    main()
