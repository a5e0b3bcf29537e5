"""Prints the cycles and bytes of a chain update on virtual boards, beside plain C with the dense transition matrix.

python benchmarks/consolidation cycles
"""

import json
import tempfile
from pathlib import Path

import jinja2
import numpy as np
from compiled import print_head, print_row

import ntc
from ntc.commands.result import Result
from ntc.frontend.load import load
from ntc.ops.consolidation.integer_bank import IntBank

SYNAPSES, STEPS = 256, 64  # a whole turn of the eight-state schedule
CORES = ("cortex-m4", "cortex-m0plus")
CHAINS: dict[str, dict[str, object]] = {
    "physical, 8 x 8 bits": {"bits": 8},
    "physical, 8 x 6 bits": {"bits": 6},
    "physical, 8 x 8 bits, `schedule: exact`": {"bits": 8, "schedule": "exact"},
    "modal, 8 x 8 bits": {"bits": 8, "realization": "modal"},
    "auto, 64 bits": {"realization": "auto", "bits_per_synapse": 64},
    "auto, 32 bits": {"realization": "auto", "bits_per_synapse": 32},
}


def on_board(core: str, keys: dict[str, object], baseline_unrolled: bool | None = None) -> Result:
    """The baseline replaces `memory_step` in the build, so it has the same compiler, flags and bit-exact check."""
    with tempfile.TemporaryDirectory() as scratch:
        net, build = Path(scratch, "memory.yaml"), Path(scratch, "build")
        layer = {"name": "bank", "type": "consolidation", "synapses": SYNAPSES, "states": 8, **keys}
        net.write_text(json.dumps({"layers": [layer], "data": "updates.npz"}))
        np.savez(net.with_name("updates.npz"), inputs=np.random.default_rng(0).choice([-1, 1], (1, STEPS, SYNAPSES)))
        if baseline_unrolled is not None:
            ntc.compile(net, target=core, output=build)
            source = build / "src/memory.c"
            ours = source.read_text().replace("void memory_step(", "void memory_replaced_step(")
            source.write_text(ours + _baseline(net, baseline_unrolled))
        result = ntc.hil(net if baseline_unrolled is None else build, port=f"sim://{core}")
    if not result.ok:
        raise SystemExit(str(result))
    return result


def dense(core: str, unrolled: bool, bits: int = 8) -> Result:
    return on_board(core, {"bits": bits, "schedule": "exact"}, unrolled)


def _baseline(net: Path, unrolled: bool) -> str:
    layer = load(net).program["bank"]
    assert isinstance(layer, IntBank)
    variables = layer.synapses.variables
    rows = [{term.source: term.coefficient for term in variable.terms} for variable in variables]
    matrix = ", ".join("{" + ", ".join(str(row.get(v.name, 0)) for v in variables) + "}" for row in rows)
    template = jinja2.Template(Path(__file__).with_name("dense_chain.c.j2").read_text())
    bits = variables[0].format.bits
    return str(template.render(matrix=matrix, lift=layer.lift, short=layer.short, bits=bits, unrolled=unrolled))


def main() -> None:
    print("Estimated cycles of all of NAME_step, and bytes of state, for each synapse.")
    print_head("Chain", "M4, mean", "M4, max", "Against the faster baseline", "M0+, mean", "Bytes")
    _compare(8, CHAINS)
    _compare(16, {"physical, 8 x 16 bits: the default": {}})


def _compare(bits: int, chains: dict[str, dict[str, object]]) -> None:
    runs = {
        f"dense C, 8 x {bits} bits, {form}": [dense(core, form == "unrolled", bits) for core in CORES]
        for form in ("loops", "unrolled")
    }
    best = min(m4["cycles"]["mean"] for m4, _ in runs.values())
    runs |= {name: [on_board(core, keys) for core in CORES] for name, keys in chains.items()}
    for name, (m4, m0) in runs.items():
        mean, most, small = (
            f"{c / SYNAPSES:,.0f}" for c in (m4["cycles"]["mean"], m4["cycles"]["max"], m0["cycles"]["mean"])
        )
        print_row(name, mean, most, f"{best / m4['cycles']['mean']:.2f}x", small, f"{m4['ram_bytes'] / SYNAPSES:.1f}")


if __name__ == "__main__":
    main()
