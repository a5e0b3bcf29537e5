"""Prints the tables of README.md, and exits with 1 if a figure misses its limit.

python benchmarks/classifier speech | cost | reservoirs  FOLDER
python benchmarks/classifier endurance
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that the package is found when its folder is run

from classifier import cost, endurance, reservoirs, speech
from classifier.digits import Digits

ON_DIGITS = {"speech": speech.report, "cost": cost.report, "reservoirs": reservoirs.report}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=[*ON_DIGITS, "endurance"])
    parser.add_argument("folder", nargs="?", type=Path)
    options = parser.parse_args()
    if options.study == "endurance":
        return endurance.report()
    if options.folder is None:
        parser.error(f"{options.study} needs the folder of the spoken digits")
    return ON_DIGITS[options.study](Digits(options.folder))


sys.exit(not main())
