"""Prints the table of README.md: agreement, estimated cycles and memory at each weight width.

python benchmarks/widths [MODEL ...]
"""

import sys
import tempfile
from pathlib import Path

import ntc

ROOT = Path(__file__).parents[2]
TIMED_SAMPLES = 10


def row(model: Path, framework: str, bits: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        net = Path(scratch, "net.yaml")
        ntc.init(model, data=model.with_name("data.npz"), framework=framework, weights=bits, output=net)
        checked = ntc.check(net)
        timed = ntc.hil(net, port="sim://cortex-m4", samples=TIMED_SAMPLES)
    if not (checked.ok and timed.ok):
        raise SystemExit(f"{checked}\n{timed}")
    shares = [f"{checked[key]:.1%}" for key in ("class_share", "identical_share")]
    costs = [timed["cycles"]["mean"], timed["cycles"]["max"], *(timed[f"{k}_bytes"] for k in ("ram", "stack", "flash"))]
    return "| " + " | ".join([model.parent.name, str(bits), *shares, *(f"{cost:,.0f}" for cost in costs)]) + " |"


def main() -> None:
    models = {ROOT / "examples/vowels/vowels.nir": "snntorch"}
    models |= {path: path.parent.name.split("_")[0] for path in sorted(ROOT.glob("tests/models/*/model.nir"))}
    named = {path.parent.name: path for path in models}
    if unknown := set(sys.argv[1:]) - named.keys():
        raise SystemExit(f"there is no model {', '.join(sorted(unknown))}; choose from {', '.join(named)}")
    cycles = "Estimated cycles, mean | Estimated cycles, max"
    print(f"| Model | Weight bits | Same class | Identical spikes | {cycles} | RAM (B) | Stack (B) | Flash (B) |")
    print("|---" + "|--:" * 8 + "|")
    for model in map(named.__getitem__, sys.argv[1:] or named):
        for bits in (8, 16, 32):
            print(row(model, models[model], bits), flush=True)


if __name__ == "__main__":
    main()
