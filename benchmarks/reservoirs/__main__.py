"""Prints the figures of README.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that the package is found when its folder is run

from compiled import run_part

run_part("reservoirs", "study", "freeze", "cycles")
