"""Takes the generated C through ten million events of each of some hard streams, and holds it to the float model.

python benchmarks/spline endurance [EVENTS]
"""

import sys

import numpy as np
from compiled import model_of, print_head, print_row

from ntc.build.host import load_sources
from ntc.codegen.context import Context
from ntc.codegen.inputs import pack_inputs
from ntc.codegen.render import render_library
from ntc.engines.host import HostEngine
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import Floats
from ntc.ops.spline.basis import SUMS
from ntc.ops.spline.model import Spline
from ntc.ops.spline.settings import GAP_MAX
from ntc.targets import load_target
from spline.panel import SPAN, events, net

PERIOD = 32  # events that repeat, from one solve to the next
ERROR_MAX = 1e-3  # at the events, over the largest teacher
REPEAT = b"""
#include "curve.h"
void repeat(const int32_t *first, const int32_t *events, uint32_t period, uint32_t count,
            uint8_t *checkpoint, uint32_t *flags)
{
    curve_state_t state;
    curve_output_t output[CURVE_OUTPUTS];
    curve_init(&state);
    curve_step(&state, first, output);
    for (uint32_t k = 0; k < count; k++) {
        curve_step(&state, &events[3 * (k % period)], output);
    }
    curve_save(&state, checkpoint);
    *flags = curve_flags(&state);
}
"""
STREAMS = {
    "Poisson, mean gap 2 tau": events(0, 2, PERIOD - 1) * [1, 0.5, 1],
    "constant, gap 1/64 tau": np.tile([1 / 64, 1 / 32, 3], (PERIOD, 1)),
    "constant, within the first cell": np.tile([1 / 64, 1 / 512, -3], (PERIOD, 1)),
    "silence, in the longest gaps": np.tile([GAP_MAX, 0, 3], (PERIOD, 1)),
    "the largest events": np.tile([[GAP_MAX, SPAN, 3], [GAP_MAX, SPAN, -1]], (PERIOD // 2, 1)),
}


def _first_event(stream: Floats) -> Floats:
    """It leaves the trace where each period does."""
    since = stream[:, 0].sum() - stream[:, 0].cumsum()
    return np.array([[0, stream[:, 1] @ np.exp(-since) / -np.expm1(-stream[:, 0].sum()), stream[-1, 2]]])


def _in_float(layer: Spline, engine: FloatEngine, stream: Floats, periods: int) -> tuple[Floats, Floats]:
    """The last coefficients, and the traces of a period. Each period adds the same sums, so one is enough."""
    played = np.vstack([_first_event(stream), stream])[None]
    traces = np.hstack([engine.state()["f"]["trace"] for _ in engine.steps(played)])
    sums = engine.state()["f"]["sums"].reshape(1, layer.cells, SUMS) * periods
    return layer.solved(sums * layer.memory / np.maximum(sums[..., :1], layer.memory)), traces


def main(count: int = 10**7) -> int:
    model = model_of(**net(16) | {"input": {"ranges": [[0, GAP_MAX], [0, SPAN], [-3, 3]]}})
    layer, source = model.graph["f"], model.program.input
    assert isinstance(layer, Spline)
    context = Context.of(model.program, load_target("host"))
    library = load_sources(context, render_library(context) | {"src/repeat.c": REPEAT})
    assert context.checkpoint is not None
    device, in_float, passed = HostEngine(library), FloatEngine(model.graph), True

    print_head("Stream", "Flags", "Largest coefficient", "Error at the events", "Error anywhere")
    for title, exact in STREAMS.items():
        stream, periods = source.format.decode(source.format.encode(exact)), count // PERIOD
        first, rest = (pack_inputs(source, part).ravel().tolist() for part in (_first_event(stream), stream))
        checkpoint, flags = library.ffi.new("uint8_t[]", context.checkpoint.layout.size), library.ffi.new("uint32_t *")
        library.functions.repeat(first, rest, PERIOD, periods * PERIOD, checkpoint, flags)
        device.reset()
        device.load(bytes(checkpoint))

        learned = model.program["f"].format.decode(device.state()["f"]["coefficients"])
        true, traces = _in_float(layer, in_float, stream, periods)
        peak, grid = abs(stream[:, 2]).max(), np.linspace(0, SPAN, 200)[None]
        near, far = (abs(layer.values(learned - true, at)).max() / peak for at in (traces, grid))
        print_row(title, flags[0], f"{abs(learned).max() / peak:.2f}", f"{near:.0e}", f"{far:.0e}")
        passed &= not flags[0] and near <= ERROR_MAX
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
