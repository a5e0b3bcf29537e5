"""The integer model, the host C and the virtual M4 agree in every state word."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from cell_networks import awkward_cells, random_cells
from exactness import STRICT, assert_clean_under_sanitizers, assert_exact_everywhere, hard_inputs
from helpers import EXHAUSTIVE, generated, tool
from networks import FIRINGS, neurons, random_graph, single_layer
from ntc.board_files import load_board
from ntc.build.host import load_shared
from ntc.build.project import harness_files
from ntc.codegen.audit import audit
from ntc.engines.board import on_virtual_board
from ntc.engines.host import HostEngine
from ntc.files import write_all
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.verify.exact import compare_exactly
from ntc_hil import zig

SEEDS = range(2 * len(FIRINGS)) if EXHAUSTIVE else [*range(len(FIRINGS)), 35]  # that one has 8-bit one-to-one synapses


@pytest.mark.parametrize("seed", SEEDS)
def test_random_network(seed):
    graph = random_graph(seed)
    program = lower(graph)
    audit(generated(program)[1])
    assert_exact_everywhere(program, hard_inputs(graph))
    assert_clean_under_sanitizers(program, hard_inputs(graph))


@pytest.mark.parametrize("seed", range(40 if EXHAUSTIVE else 3))
def test_random_equations(seed):
    program, inputs = random_cells(seed)
    audit(generated(program)[1])
    assert_exact_everywhere(program, inputs)
    assert_clean_under_sanitizers(program, inputs)


def test_equations_with_awkward_shapes_and_names():
    program, inputs = awkward_cells()
    audit(generated(program)[1])
    assert_exact_everywhere(program, inputs)
    assert_clean_under_sanitizers(program, inputs)


def test_the_seeds_cover_every_option():
    layers = [layer for seed in SEEDS for layer in lower(random_graph(seed)).layers[1:]]
    assert {layer.parameters.firing for layer in layers} == set(FIRINGS)
    assert {name for layer in layers for name in layer.checks} == {"i", "v", "spikes"}
    synapses = [s for layer in layers for s in layer.parameters.synapses]
    assert {(s.bits, s.weights.ndim) for s in synapses} == {(bits, n) for bits in (8, 16, 32) for n in (1, 2)}
    assert {s.source_format.value_bits for s in synapses} == {0, 16, 32}


def extreme_graph(kind, high, bits, sources, size=19):
    """Rows of the largest weights, all of one sign or mixed, fill each sum to its bound."""
    weights = np.random.default_rng(0).choice([-1, 1], (size, sources)) * 0.1003
    weights[0], weights[1], weights[2] = 0.1003, -0.1003, np.linspace(-0.1, 0.0987, sources)  # on no grid
    layer = neurons("a", {"input": weights}, Firing("zero"), decay=0.5, weight_bits=bits)
    return single_layer(layer, kind, 0 if kind == "binary" else -high, high)


KERNELS = [
    ("sum_spikes_w8_n20", "binary", 1, 8, 258),
    ("sum_spikes_w8_n20", "binary", 1, 8, 259),
    ("sum_spikes_w8_n20", "binary", 1, 8, 777),
    ("sum_spikes_w16_n20", "binary", 1, 16, 65),
    ("sum_spikes_w32_s64", "binary", 1, 32, 65),
    ("sum_x16_w8_s32", "analog", 3.998, 8, 516, 11),
    ("sum_x16_w8_s64", "analog", 3.998, 8, 517),
    ("sum_x16_w16_n20", "signed", 1, 16, 65),
    ("sum_x16_w16_s64", "analog", 3, 16, 65, 7),
    ("sum_pairs_w8_s32", "analog", 3, 8, 515, 35),
    ("sum_2_values_w16_s32_n36", "analog", 3, 16, 2, 35),
    ("sum_pairs_w16_s64", "analog", 3, 16, 65),
]


@pytest.mark.parametrize("case", KERNELS, ids=str)
def test_kernel_at_its_limits_and_with_every_remainder_of_events(case):
    kernel, _, high, _, sources = case[:5]
    graph = extreme_graph(*case[1:])
    program = lower(graph)
    assert generated(program)[0].layers[1].kernels[0].name == kernel
    counts = [*range(18), sources - 2, sources - 1, sources, 256, 257, 258, 259, 516]
    ramp = high * (np.arange(sources) < np.array(counts)[:, None])
    inputs = np.concatenate([hard_inputs(graph, len(counts)), ramp[None]])
    assert_exact_everywhere(program, inputs)
    assert_clean_under_sanitizers(program, inputs)


@pytest.mark.parametrize(
    ("firing", "options"),
    [
        (Firing("subtract"), {"threshold": -0.9}),
        (Firing("subtract_guarded"), {"threshold": -0.9}),
        (Firing("subtract_next"), {"threshold": -0.9}),
        (None, {"leak": 0.9, "synapse_decay": 1}),
        (Firing("zero_deferred"), {"v_reset": 1.9, "threshold": 0.5}),
    ],
    ids=str,
)
def test_terms_that_each_fit_32_bits_cannot_overflow_together(firing, options):
    program = lower(single_layer(neurons("a", {"input": [[0.9]]}, firing, span=0.95, **options)))
    assert_clean_under_sanitizers(program, np.ones((1, 8, 1)))


@pytest.mark.parametrize("seed", range(8))
def test_what_the_kernels_load_in_blocks_is_word_aligned(seed):
    """A misaligned LDM faults on silicon, and not in the emulator."""
    library = load_shared(generated(lower(random_graph(seed)))[0])
    ffi = library.ffi
    for layer in library.context.layers[1:]:
        params = f"net_{layer.id}_params_t"
        offsets = [ffi.offsetof(params, name) for name in layer.constants]
        offsets += [ffi.offsetof("net_state_t", "scratch", layer.id, name) for name in layer.scratch]
        offsets += [ffi.offsetof("net_state_t", layer.id, "events")] if layer.lists_events else []
        offsets += [ffi.alignof(params)]
        assert {offset % 4 for offset in offsets} == {0}


GCC_FLAGS = [
    ["-O0", "-fno-omit-frame-pointer", "-fstack-protector-all"],
    ["-O2", "-finstrument-functions"],
    ["-Os", "-ffunction-sections"],
    ["-Os", "-DNET_PORTABLE"],
]
RUNTIME = b"""
void *memset(void *p, int c, unsigned n) { volatile char *b = p; while (n--) *b++ = (char)c; return p; }
void *__stack_chk_guard;
void __stack_chk_fail(void) { for (;;) {} }
void __cyg_profile_func_enter(void *function, void *caller) {}
void __cyg_profile_func_exit(void *function, void *caller) {}
"""


@pytest.mark.parametrize("flags", GCC_FLAGS, ids=" ".join)
@pytest.mark.parametrize("case", [KERNELS[2], KERNELS[3], KERNELS[5], KERNELS[7], KERNELS[8]], ids=lambda c: c[0])
def test_gcc_for_arm_gives_the_same_bits(case, flags):
    graph = extreme_graph(*case[1:])
    program = lower(graph)
    context, library = generated(program)
    harness = harness_files(context, load_board("mps2-an386")) | {"runtime.c": RUNTIME}
    write_all(Path(), library | harness)
    arm = [tool("arm-none-eabi-gcc"), "-mcpu=cortex-m4", "-mthumb", "-ffreestanding", "-nostdlib"]
    subprocess.run([*arm, *STRICT, *flags, "-c", *(path for path in library if path.endswith(".c"))], check=True)
    rest = [*(path for path in harness if path.endswith(".c")), *Path().glob("*.o")]
    subprocess.run([*arm, "-O2", "-Isrc", *rest, "-T", "harness/link.ld", "-lgcc", "-o", "gcc.elf"], check=True)
    with Path("net_kernels.o").open("rb") as stream:
        code = [s for s in ELFFile(stream).iter_sections() if s.name.startswith(".text") and s["sh_size"]]
    assert "-DNET_PORTABLE" in flags or min(section["sh_addralign"] for section in code) >= 4
    with on_virtual_board(program, "cortex-m4", Path("gcc.elf").read_bytes()) as board:
        assert compare_exactly(board, hard_inputs(graph, 6)).difference is None


def test_networks_of_one_shape_share_a_host_build_and_keep_their_own_parameters(monkeypatch):
    def program(seed):
        weights = np.random.default_rng(seed).normal(0, 0.5, (11, 13))
        return lower(single_layer(neurons("a", {"input": weights}, Firing("subtract"), decay=0.8 + seed / 50)))

    first = HostEngine(load_shared(generated(program(1), "host")[0]))
    compile_c, calls = zig.cc, []
    monkeypatch.setattr(zig, "cc", lambda *words, folder: calls.append(words) or compile_c(*words, folder=folder))
    second = HostEngine(load_shared(generated(program(2), "host")[0]))

    assert not any("-shared" in words for words in calls)
    inputs = np.random.default_rng(0).integers(0, 2, (300, 10, 13))
    assert first.program.hash != second.program.hash
    assert compare_exactly(first, inputs).ok
    assert compare_exactly(second, inputs).ok
