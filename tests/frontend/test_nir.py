"""Reading NIR: folding, wiring, and files that are wrong."""

import itertools

import h5py
import nir
import numpy as np
import pytest

import ntc
from helpers import ports, refusal, snntorch_lif, write, write_nir

RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.integers(0, 2, (3, 25, 4)).astype(float)
A, B, C, R = (RANDOM.normal(0.1, 0.5, shape) for shape in ((5, 4), (5, 5), (5, 4), (5, 5)))
BIAS = RANDOM.normal(0, 0.3, 5)


def outputs(extra="framework: snntorch\nreset: zero", engine="float"):
    np.savez("data.npz", inputs=INPUTS)
    write("net.yaml", f"model: model.nir\ndata: data.npz\nprecision: {{weights: 32}}\n{extra}\n")
    return ntc.run("net.yaml", engine=engine)["outputs"]


def lif(current):
    """Spikes of zero-reset neurons, where `current(x, previous spikes)` drives them."""
    v, z, spikes = 0, np.zeros((3, 5)), []
    for x in INPUTS.transpose(1, 0, 2):
        u = 0.9 * v + current(x, z)
        z = (u > 1) * 1.0
        v = u * (1 - z)
        spikes.append(z)
    assert np.any(spikes)
    return np.stack(spikes, 1)


@pytest.mark.parametrize("engine", ["float", "int", "c"])
def test_linear_nodes_fold_and_edges_into_a_node_add(engine):
    nodes = ports(
        4,
        5,
        flat=nir.Flatten({"input": np.array([2, 2])}, 0),
        a=nir.Affine(A, BIAS),
        scale=nir.Scale(np.arange(5.0) / 2),
        b=nir.Linear(B),
        c=nir.Linear(C),
        lif=snntorch_lif(5),
    )
    chain = ["input", "flat", "a", "scale", "b", "lif", "output"]
    write_nir(nodes, [*itertools.pairwise(chain), ("input", "c"), ("c", "lif")])
    expected = lif(lambda x, z: ((x @ A.T + BIAS) * np.arange(5) / 2) @ B.T + x @ C.T)
    assert np.array_equal(outputs(engine=engine), expected)


@pytest.mark.parametrize("nested", [False, True])
def test_a_loop_carries_the_previous_step_and_its_bias_acts_at_once(nested):
    loop = [("input", "lif"), ("lif", "rec"), ("rec", "lif"), ("lif", "output")]
    cell = {"lif": snntorch_lif(5), "rec": nir.Affine(R, BIAS + 0.5)}
    if nested:
        write_nir(ports(4, 5, a=nir.Linear(A), cell=nir.NIRGraph(ports(5, 5, **cell), loop)))
    else:
        write_nir(ports(4, 5, a=nir.Linear(A), **cell), [("input", "a"), ("a", "lif"), *loop[1:]])
    assert np.array_equal(outputs(), lif(lambda x, z: x @ A.T + z @ R.T + BIAS + 0.5))


def test_a_linear_node_before_the_output_is_a_readout():
    write_nir(ports(4, 5, a=nir.Linear(A), lif=snntorch_lif(5), b=nir.Affine(B, BIAS)))
    expected = lif(lambda x, z: x @ A.T) @ B.T + BIAS
    assert np.allclose(outputs(), expected)
    assert np.allclose(outputs(engine="c"), expected, atol=1e-6)


def test_neurons_straight_after_the_input_need_no_matrix():
    write_nir(ports(4, 4, scale=nir.Scale(np.full(4, 0.7)), lif=snntorch_lif(4)))
    assert outputs().any()
    assert ntc.compile("net.yaml", target="host")["flash_bytes"] < 4 * 4 * 4


def test_the_integrators_follow_nir_s_equations():
    one = np.ones(4)
    cuba = nir.CubaLI(tau_syn=one * 0.2, tau_mem=one * 0.4, r=one * 3, v_leak=one * 0.5, w_in=one * 2)
    write_nir(ports(4, 4, cuba=cuba, li=nir.LI(one * 0.5, one * 2, -one), i=nir.I(one * 4)))
    i = v = w = total = 0
    expected = []
    for x in INPUTS.transpose(1, 0, 2):
        i = i + 0.1 / 0.2 * (2 * x - i)
        v = v + 0.1 / 0.4 * (0.5 - v + 3 * i)
        w = w + 0.1 / 0.5 * (-1 - w + 2 * v)
        total = total + 0.1 * 4 * w
        expected.append(total)
    for engine in ("float", "c"):
        assert np.allclose(outputs("framework: nir\ndt: 0.1", engine), np.stack(expected, 1), atol=1e-3)


def test_the_order_of_edges_in_the_file_changes_nothing():
    nodes = ports(4, 5, a=nir.Linear(A), lif=snntorch_lif(5), rec=nir.Linear(R))
    edges = [("input", "a"), ("a", "lif"), ("lif", "rec"), ("rec", "lif"), ("lif", "output")]
    write("net.yaml", "model: model.nir\nframework: snntorch\nreset: zero")
    hashes = {ntc.compile("net.yaml", target="host")["hash"] for e in (edges, edges[::-1]) if write_nir(nodes, e)}
    assert len(hashes) == 1


def small(**changes):
    return ports(4, 5, **{"a": nir.Linear(A), "lif": snntorch_lif(5), **changes})


CHAIN = [("input", "a"), ("a", "lif"), ("lif", "output")]


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (small(lif=snntorch_lif(6)), None, "the edge a -> lif carries 5 values, and 'lif' takes 6"),
        (small(a=nir.Linear(A[:, :3])), None, "node 'input' has the shape [4], and feeds 3 values"),
        (small(a=nir.Linear(np.where(A[2, 1] == A, np.nan, A))), None, "node 'a', weight: the value at [2, 1] is nan"),
        (small(), [*CHAIN, ("liff", "a")], "names 'liff', which is not a node; did you mean 'lif'?"),
        (small(), [*CHAIN, CHAIN[0]], "the edge input -> a is listed twice"),
        (small(b=nir.Linear(B)), [*CHAIN, ("b", "lif")], "no path leads from an input to node 'b'"),
        (small(b=nir.Linear(B)), [*CHAIN, ("lif", "b"), ("b", "b")], "a loop has no neuron in it"),
    ],
)
def test_a_wrong_graph_is_refused_with_the_node_or_edge(nodes, edges, message):
    write_nir(nodes, edges)
    assert message in refusal("init", "model.nir", "--framework", "snntorch")


def test_what_is_no_nir_file_is_refused():
    write("model.nir", "weights")
    assert "model.nir: not a NIR graph" in refusal("compile", "model.nir")
    assert "other.nir: no such file" in refusal("compile", "other.nir")


def test_links_and_huge_arrays_are_refused_unread():
    write_nir(small())
    with h5py.File("model.nir", "a") as file:
        file["node/nodes/a/bias"] = h5py.ExternalLink("other.h5", "/bias")
    assert "a/bias is a link" in refusal("compile", "model.nir")
    with h5py.File("model.nir", "a") as file:
        del file["node/nodes/a/bias"]
        file.create_dataset("node/nodes/a/bias", (10**6, 10**6), "f4", chunks=(8, 8))
    assert "past the limits" in refusal("compile", "model.nir")
