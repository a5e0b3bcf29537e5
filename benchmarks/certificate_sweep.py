"""Holds the certificates against real runs of random networks and traps, and exits 1 on a false one.

python benchmarks/certificate_sweep.py
"""

import argparse
from collections import Counter

from compiled import print_head, print_row
from soundness.judge import FAULTS
from soundness.sweep import RANDOM, sweep

from ntc.progress import progress

RECALL_MIN = 0.99
ABLATIONS = ("false without fan-in", "false without float32 drift", "count bound violated")


def share(counts: Counter[str], part: str, whole: str) -> str:
    return f"{counts[part] / counts[whole]:.4f}" if counts[whole] else "-"


def cells(counts: Counter[str]) -> list[str]:
    return [
        *(f"{counts[key]:,}" for key in ("networks", "inputs", "identical")),
        share(counts, "certified", "identical"),
        share(counts, "certified by the absolute envelope", "in depth, identical"),
        share(counts, "class certified", "same class"),
        *(f"{count:,}" for count in (sum(counts[fault] for fault in FAULTS), *(counts[key] for key in ABLATIONS))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=18_375, help="random networks")
    parser.add_argument("--traps", type=int, default=650)
    parser.add_argument("--equations", type=int, default=1000, help="networks of random cells")
    parser.add_argument("--narrow", type=int, default=1500, help="networks with 16-bit state or rounding with data")
    parser.add_argument("--in-c", type=int, default=520, help="networks whose ground truth is the generated C")
    parser.add_argument("--depth-every", type=int, default=20, help="the class and the ablations on every Nth")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with progress("sweeping", options.networks + options.traps + options.equations + options.narrow) as advance:
        totals = sweep(**vars(options), advance=advance)

    everything = sum(totals.values(), Counter[str]())
    columns = ["Networks", "Inputs", "Identical", "Recall", "Recall, absolute", "Recall, class", "Faults"]
    print_head("Family", *columns, *(key.capitalize() for key in ABLATIONS))
    for name, counts in totals.items():
        print_row(name, *cells(counts))
    print()
    for key in ("networks", "networks in C", "inputs", "in depth", "silent", "saturated", *FAULTS):
        print(f"{key}: {everything[key]:,}")

    random = totals.get(RANDOM, Counter())
    if any(everything[fault] for fault in FAULTS) or random["certified"] < RECALL_MIN * random["identical"]:
        raise SystemExit(f"a certificate was false, or recall on the random networks is below {RECALL_MIN}")
    if not (everything["false without fan-in"] and everything["count bound violated"] and everything["saturated"]):
        raise SystemExit("the sweep is too small to show that it can fail")


if __name__ == "__main__":
    main()
