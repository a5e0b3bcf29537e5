"""The layout that ntc computes is the C compiler's, and where it is not, the assembly does not compile."""

import pytest

from helpers import generated
from learners import HIDDEN, bank, model, readout
from networks import neurons, random_graph, single_layer
from ntc.build import firmware
from ntc.build.host import load_shared
from ntc.errors import NtcError
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower

NARROW = [{"name": "a", "type": "delay", "steps": 2}, {"name": "b", "type": "count", "window": 3}]
ONE_LAYER = single_layer(neurons("a", {"input": [[0.5, 0.25], [0.1, 1]]}, Firing("zero"), decay=0.9, weight_bits=8))
PROGRAMS = {
    "narrow arrays": lambda: model(*NARROW, input={"size": 5, "kind": "binary"}).program,
    "controls and records": lambda: model(HIDDEN, readout(), input={"size": 6, "kind": "binary"}).program,
    "a bank": lambda: model(bank(5)).program,
    "wide sums": lambda: lower(random_graph(1, weight_bits=32)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_compiler_puts_every_member_where_the_layout_says(name):
    context = generated(PROGRAMS[name]())[0]
    ffi = load_shared(context).ffi
    for layer in context.layers:
        state, params, scratch = layer.layout.state, layer.layout.params, layer.layout.scratch
        assert ffi.sizeof(f"net_{layer.id}_t") == layer.ram_bytes
        for member in state.members:
            assert ffi.offsetof(f"net_{layer.id}_t", member.name) == state.offset(member.name)
            # Kernels read narrow values as words, which faults on a Cortex-M0+ unless they are aligned.
            assert member.name.startswith("after_") or state.offset(member.name) % 4 == 0
        for member in params.members:
            assert ffi.offsetof(f"net_{layer.id}_params_t", member.name) == params.offset(member.name)
        for member in scratch.members:
            found = ffi.offsetof("net_state_t", "scratch", layer.id, member.name)
            assert found - ffi.offsetof("net_state_t", "scratch") == scratch.offset(member.name)


@pytest.mark.parametrize(
    ("core", "header", "member", "error"),
    [
        ("cortex-m4", "net.h", b"    int32_t v[", "state_v_has_moved"),
        ("cortex-m0plus", "net.h", b"            int16_t sums[", "scratch_sums_has_moved"),
        ("cortex-m3", "net_internal.h", b"    int32_t u_threshold;", "params_u_threshold_has_moved"),
    ],
)
def test_assembly_does_not_compile_once_a_member_has_moved(core, header, member, error):
    context, library = generated(lower(ONE_LAYER), core)
    assert member in library[f"src/{header}"]
    library[f"src/{header}"] = library[f"src/{header}"].replace(member, b"int32_t extra;" + member)
    with pytest.raises(NtcError, match=error):
        firmware.link(context, library)
