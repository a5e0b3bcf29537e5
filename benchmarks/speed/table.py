"""The results as Markdown, and their place in the docs."""

import re
import statistics
from dataclasses import dataclass

from speed.running import Cost
from speed.workloads import ROOT

PAGE = ROOT / "docs/speed.md"
TITLES = {"ntc": "ntc", "tuned": "Tuned event-driven C", "cmsis": "CMSIS-DSP", "float": "Dense float32"}
HEAD = (
    "| Workload | Code | Estimated cycles, mean | Estimated cycles, worst | Times ntc | RAM (B) | Flash (B) |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)


@dataclass(frozen=True)
class Row:
    workload: str
    convolves: bool
    costs: dict[str, Cost]
    floor: float

    def ratio(self, contender: str) -> float:
        return self.costs[contender].mean / self.costs["ntc"].mean

    def lines(self) -> list[str]:
        ours = self.costs.get("ntc")
        rows = []
        for name, cost in self.costs.items():
            title = TITLES[name] + (f" ({cost.note})" if cost.note else "")
            ratio = f"{self.ratio(name):,.2f}" if ours else ""
            rows.append(
                [title, f"{cost.mean:,.0f}", f"{cost.worst:,}", ratio, f"{cost.ram_bytes:,}", f"{cost.flash_bytes:,}"]
            )
        rows.append(["Floor", f"{self.floor:,.0f}", "", f"{self.floor / ours.mean:.2f}" if ours else "", "", ""])
        return ["| " + " | ".join(["" if index else self.workload, *row]) + " |" for index, row in enumerate(rows)]


def markdown(results: dict[str, list[Row]], bits: int) -> str:
    sections = []
    for core, rows in results.items():
        lines = [f"### {core}, {bits}-bit weights", "", HEAD, *(line for row in rows for line in row.lines()), ""]
        sections.append("\n".join([*lines, *_summary(rows)]).rstrip())
    return "\n\n".join(sections)


def _summary(rows: list[Row]) -> list[str]:
    lines = []
    for name in TITLES:
        counted = [row for row in rows if not (row.convolves and name == "cmsis")]
        if name != "ntc" and counted and {"ntc", name} <= rows[0].costs.keys():
            ratios = [row.ratio(name) for row in counted]
            among = ", without convolutions" if len(counted) < len(rows) else ""
            mean = statistics.geometric_mean(ratios)
            lines.append(
                f"- {TITLES[name]}{among}: {mean:.2f} times ntc in geometric mean, {min(ratios):.2f} at least."
            )
    return lines


def write_to_docs(text: str) -> None:
    page, count = re.subn(r"(?s)(<!-- table -->\n).*(<!-- end of table -->)", rf"\1{text}\n\2", PAGE.read_text())
    if count != 1:
        raise SystemExit(f"{PAGE} has lost the marks around its table")
    PAGE.write_text(page)
