"""Times ntc beside its peers on three chips, and prints the tables of README.md.

python benchmarks/speed [FOLDER OF REFERENCE MODELS]
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that the package is found when its folder is run

from speed import budget, desktop
from speed.chips import CHIPS
from speed.contenders import CONTENDERS
from speed.layout import UnsupportedError
from speed.running import WrongResultError
from speed.table import Results, markdown, write_to_page
from speed.workloads import load_workload, model_files


def main() -> None:
    parser = argparse.ArgumentParser(prog="python benchmarks/speed", description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", help="holds NAME/model.nir and NAME/data.npz")
    parser.add_argument("--workloads", nargs="+", metavar="NAME")
    parser.add_argument("--chips", nargs="+", choices=list(CHIPS), default=list(CHIPS))
    parser.add_argument("--contenders", nargs="+", choices=list(CONTENDERS), default=list(CONTENDERS))
    parser.add_argument("--weights", type=int, choices=(4, 8, 16), default=8)
    parser.add_argument("--samples", type=int, default=10)
    parser.add_argument(
        "--keep", type=float, default=1, metavar="SHARE", help="prune each matrix to its largest weights"
    )
    parser.add_argument("--write", action="store_true", help="replace the tables in README.md")
    parser.add_argument("--desktop", action="store_true", help="time the tools and the host engine instead")
    parser.add_argument("--budget", type=int, metavar="N", help="hold N random networks to a budget of cycles instead")
    options = parser.parse_args()
    if options.desktop:
        print(desktop.report())
        return
    if options.budget:
        raise SystemExit(not budget.sweep(map(budget.Case.drawn, range(options.budget))))
    if options.samples < 1:
        parser.error("give at least 1 sample")
    if not 0 < options.keep <= 1:
        parser.error("give a share above 0 and at most 1")

    results: Results = {}
    for name, model in model_files(options.folder, options.workloads).items():
        workload = load_workload(name, model, options.weights, options.samples, options.keep)
        for contender in options.contenders:
            title, measure = CONTENDERS[contender]
            try:
                costs = {chip: measure(workload, CHIPS[chip]) for chip in options.chips}
            except WrongResultError as error:
                raise SystemExit(f"{contender} is wrong for {name}, in {error}") from None
            except UnsupportedError as error:
                print(f"{name}, {contender}: {error}", file=sys.stderr)
                continue
            results.setdefault(name, {})[title] = costs
            each = (f"{chip} {cost.mean:,.0f} {cost.note}".strip() for chip, cost in costs.items())
            print(f"{name}, {contender}: {'; '.join(each)}", file=sys.stderr)
    print(text := markdown(results, options.chips))
    if options.write:
        write_to_page("reference" if options.folder else "shipped", text)


if __name__ == "__main__":
    main()
