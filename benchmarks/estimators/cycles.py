"""The cost of the examples on virtual boards, where they must also be bit-exact."""

from compiled import print_head, print_row

import ntc
from estimators.running import FORECAST, IDENTIFY
from ntc.resources import EXAMPLES

RAM_MAX = 2000  # bytes


def report(names: tuple[str, ...] = (IDENTIFY, FORECAST), cores: tuple[str, ...] = ("m4", "m0plus")) -> bool:
    met = True
    print_head("Example", "Core", "Mean cycles", "Most", "RAM, bytes", "Flash, bytes")
    for name in names:
        for core in cores:
            run = ntc.hil(EXAMPLES / name, port=f"sim://cortex-{core}", samples=1)
            figures = run["cycles"]["mean"], run["cycles"]["max"], run["ram_bytes"], run["flash_bytes"]
            print_row(f"`{name}`", f"cortex-{core}", *(f"{figure:,.0f}" for figure in figures))
            met &= run.ok and run["ram_bytes"] < RAM_MAX
    return met
