"""Compares random networks of every operator, on every core, with the integer model. Exits 1 on any fault.

python benchmarks/soak
python benchmarks/soak --first 4711 --networks 1 --keep failing    # writes that network's net.yaml
python benchmarks/soak --core avr
"""

import argparse
import functools
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ntc.frontend.encoder_list import SPECS as ENCODERS
from ntc.ops.spec import layer_specs
from soak.other_cores import CORES
from soak.trial import run

REPORT_EVERY = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--networks", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder for the net.yaml of one network")
    parser.add_argument("--core", choices=CORES, help="run the portable C on this core, in place of ntc's targets")
    options = parser.parse_args()

    seeds, counts, faults, refused = range(options.first, options.first + options.networks), Counter[str](), 0, 0
    # A process never unloads a host library, so each takes a limited number.
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1000) as pool:
        for done, outcome in enumerate(
            pool.map(functools.partial(run, keep=options.keep, core=options.core), seeds), 1
        ):
            counts.update([outcome.target, *outcome.features])
            faults, refused = faults + bool(outcome.fault), refused + outcome.refused
            if outcome.fault:
                print(f"FAULT in network {outcome.seed}, on {outcome.target}: {outcome.fault}", flush=True)
            if done % REPORT_EVERY == 0:
                print(f"{done:,} networks, {faults} faults", file=sys.stderr, flush=True)
    print(", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items())))
    print(f"{len(seeds):,} networks, {faults} faults; ntc refused {refused:,} other drafts with a message")
    if missing := {*layer_specs(), *ENCODERS} - set(counts):
        print(f"None had a layer of type {', '.join(sorted(missing))}; entries.py makes the layers")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
