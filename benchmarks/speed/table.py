"""The results as Markdown, and their place in README.md."""

import re
import statistics
from collections.abc import Iterable
from pathlib import Path

from speed.chips import CHIPS
from speed.running import Cost

PAGE = Path(__file__).with_name("README.md")
OURS = "ntc"
DETAILED = "f446"  # the chip whose worst step and memory are shown

Results = dict[str, dict[str, dict[str, Cost]]]
"""By workload, by the contender's title, and by chip."""


def markdown(results: Results, chips: list[str]) -> str:
    return "\n".join([*_ratios(results, chips), *_cycles(results, chips)])


def _ratios(results: Results, chips: list[str]) -> list[str]:
    titles = dict.fromkeys(title for costs in results.values() if OURS in costs for title in costs if title != OURS)
    if not titles:
        return []
    lines = _head(["Times ntc's cycles: geometric mean (least to most)"], [CHIPS[chip].title for chip in chips])
    for title in titles:
        both = [costs for costs in results.values() if title in costs]
        ratios = ([costs[title][chip].mean / costs[OURS][chip].mean for costs in both] for chip in chips)
        cells = (f"{statistics.geometric_mean(each):.2f} ({min(each):.2f} to {max(each):.2f})" for each in ratios)
        lines.append(_line([title, *cells]))
    return [*lines, ""]


def _cycles(results: Results, chips: list[str]) -> list[str]:
    detailed = DETAILED if DETAILED in chips else chips[0]
    details = [f"{CHIPS[detailed].title}: {what}" for what in ("worst step", "RAM (B)", "flash (B)")]
    lines = _head(["Workload", "Code"], [*(CHIPS[chip].title for chip in chips), *details])
    for workload, contenders in results.items():
        for row, (title, costs) in enumerate(contenders.items()):
            cost = costs[detailed]
            figures = [*(costs[chip].mean for chip in chips), cost.worst, cost.ram_bytes, cost.flash_bytes]
            lines.append(_line(["" if row else workload, title, *(f"{figure:,.0f}" for figure in figures)]))
    return lines


def _head(names: list[str], figures: list[str]) -> list[str]:
    return [_line([*names, *figures]), "|---" * len(names) + "|--:" * len(figures) + "|"]


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def write_to_page(mark: str, text: str) -> None:
    page, count = re.subn(rf"(?s)(<!-- {mark} -->\n).*(<!-- end of {mark} -->)", rf"\1{text}\n\2", PAGE.read_text())
    if count != 1:
        raise SystemExit(f"{PAGE} has lost the marks around its {mark} tables")
    PAGE.write_text(page)
