"""Prints the figures of README.md, and exits with 1 if one misses its limit.

python benchmarks/estimators identify | rests | endurance | cycles
python benchmarks/estimators heaters | forecast | ring  FOLDER

FOLDER holds measured records; `records.py` lists them.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that the package is found when its folder is run

from estimators import cycles, endurance, forecast, heaters, identify, rests, ring
from estimators.records import read_records

PLAIN: dict[str, Callable[[], bool]] = {
    "identify": identify.report,
    "rests": rests.report,
    "endurance": endurance.report,
    "cycles": cycles.report,
}
ON_RECORDS: dict[str, Callable[[Path], bool]] = {
    "heaters": heaters.report,
    "forecast": forecast.report,
    "ring": lambda folder: ring.report(read_records(folder)),
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("figures", choices=[*PLAIN, *ON_RECORDS])
parser.add_argument("folder", type=Path, nargs="?")
arguments = parser.parse_args()
if arguments.figures in PLAIN:
    met = PLAIN[arguments.figures]()
elif arguments.folder is None:
    parser.error("give the folder of the records")
else:
    met = ON_RECORDS[arguments.figures](arguments.folder)
raise SystemExit(0 if met else "MISSED: a figure is past its limit")
