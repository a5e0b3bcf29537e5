"""NIR graphs of convolution, pooling and delays, and a node-by-node reading of them that shares no code with ntc."""

import nir
import numpy as np

from helpers import write, write_nir


def windows(x, kernel, stride, padding, dilation=(1, 1), fill=0.0):
    """[channel, row, column, tap row, tap column]"""
    x = np.pad(x, [(0, 0), *padding], constant_values=fill)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, axis=(1, 2))
    return view[:, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolved(x, node):
    weight, (stride, dilation) = node.weight, (np.broadcast_to(v, 2) for v in (node.stride, node.dilation))
    if flat := weight.ndim == 3:
        x, weight, stride = x[:, None], weight[:, :, None], (1, stride[0])
    if isinstance(node.padding, str):
        reach = [(k - 1) * d * (node.padding == "same") for k, d in zip(weight.shape[2:], dilation, strict=True)]
        padding = [(r // 2, r - r // 2) for r in reach]
    else:
        padding = [(p, p) for p in ((0, node.padding) if flat else node.padding)]
    seen = np.split(windows(x, weight.shape[2:], stride, padding, dilation), node.groups)
    parts = [np.einsum("cyxij,ocij->oyx", *pair) for pair in zip(seen, np.split(weight, node.groups), strict=True)]
    y = np.concatenate(parts) + node.bias[:, None, None]
    return y[:, 0] if flat else y


class MaxPool2d(nir.SumPool2d):
    """ntc's one node beyond NIR."""


def node_output(node, x, memory):
    match node:
        case nir.Conv1d() | nir.Conv2d():
            return convolved(x, node)
        case nir.SumPool2d() | nir.AvgPool2d():
            reduce = {MaxPool2d: np.max, nir.SumPool2d: np.sum, nir.AvgPool2d: np.mean}[type(node)]
            fill = -np.inf if reduce is np.max else 0.0
            return reduce(
                windows(x, node.kernel_size, node.stride, [(p, p) for p in node.padding], fill=fill), axis=(3, 4)
            )
        case nir.Linear():
            return node.weight @ x.ravel()
        case nir.Scale():
            return node.scale * x
        case nir.Threshold():
            return 1.0 * (x > node.threshold)
        case nir.Delay():
            memory.append(x)
            past = [memory[-1 - int(d)].flat[j] if d < len(memory) else 0 for j, d in enumerate(node.delay.flat)]
            return np.reshape(past, x.shape)
        case nir.LIF():
            v = (memory.pop() if memory else 0) * (1 - 1 / node.tau) + node.r / node.tau * x
            memory.append(np.where(v > node.v_threshold, 0, v))
            return 1.0 * (v > node.v_threshold)
    return x


def literally(nodes, edges, sample):
    """Nodes step in the order given, so an edge from a later one carries its previous output."""
    values, memory, outputs = {}, {name: [] for name in nodes}, []
    for frame in sample:
        start = 0
        for name, node in nodes.items():
            if isinstance(node, nir.Input):
                shape = node.input_type["input"]
                values[name], start = frame[start : start + shape.prod()].reshape(shape), start + shape.prod()
            elif arriving := [values[source] for source, target in edges if target == name and source in values]:
                values[name] = node_output(node, sum(arriving), memory[name])
        outputs.append(np.concatenate([values[n].ravel() for n in nodes if isinstance(nodes[n], nir.Output)]))
    return outputs


class Net:
    """Adds each node after the last, and knows the shape that it gives."""

    def __init__(self, seed, shape):
        self.random, self.shape, self.last = np.random.default_rng(seed), shape, "input"
        self.nodes, self.edges = {"input": nir.Input(np.array(shape))}, []

    def add(self, node, name=None):
        name = name or f"n{len(self.nodes)}"
        self.nodes[name], self.shape = node, node_output(node, np.zeros(self.shape), []).shape
        self.edges.append((self.last, name))
        self.last = name
        return self

    def conv(self, channels, kernel, stride=1, padding=0, dilation=1, groups=1):
        weight = self.random.normal(0.1, 1, (channels, self.shape[0] // groups, *kernel))
        weight, bias = weight / np.sqrt(weight[0].size), self.random.normal(0, 0.2, channels)
        if len(kernel) == 1:
            return self.add(nir.Conv1d(self.shape[1], weight, stride, padding, dilation, groups, bias))
        return self.add(nir.Conv2d(self.shape[1:], weight, stride, padding, dilation, groups, bias))

    def pool(self, kind, kernel=(2, 2), stride=None, padding=(0, 0)):
        return self.add(kind(np.array(kernel), np.array(stride or kernel), np.array(padding)))

    def lif(self, name=None, varied=False):
        ones = np.ones(self.shape)
        tau = self.random.uniform(2, 4, self.shape) if varied else 3 * ones
        return self.add(nir.LIF(tau=tau, r=3 * ones, v_leak=0 * ones, v_threshold=0.4 * ones), name)

    def linear(self, size):
        sources = np.prod(self.shape)
        return self.add(nir.Linear(self.random.normal(0.1, 1, (size, sources)) / np.sqrt(sources)))

    def scale(self):
        return self.add(nir.Scale(self.random.uniform(0.5, 1.5, self.shape)))

    def delay(self):
        return self.add(nir.Delay(self.random.integers(0, 4, self.shape) * 1.0))

    def out(self, name="output"):
        return self.add(nir.Output(np.array(self.shape)), name)

    def joins(self, *edges):
        self.edges += edges
        return self

    def back_to(self, name, shape):
        self.last, self.shape = name, shape
        return self


def two_inputs_and_outputs(net):
    net.nodes["input10"] = nir.Input(np.array([2, 3, 3]))
    net.linear(4).lif("a").back_to("input10", (2, 3, 3)).conv(4, (3, 3)).linear(4).joins((net.last, "a"))
    net.nodes["a"] = net.nodes.pop("a")
    return net.back_to("a", (4,)).out("out2").back_to("a", (4,)).linear(3).out("out10")


NETS = {
    "strided, padded, dilated, grouped": (
        (4, 7, 9),
        lambda n: n.conv(6, (2, 3), (2, 1), (1, 2), (1, 2), 2).lif().out(),
    ),
    "stride past the kernel": ((1, 9, 8), lambda n: n.conv(2, (2, 1), (4, 3), (0, 1), (2, 1)).lif().out()),
    "same, with an even kernel": ((2, 5, 4), lambda n: n.conv(2, (4, 2), padding="same", groups=2).lif().out()),
    "one dimension": ((3, 17), lambda n: n.conv(4, (3,), 2, 2, 3).lif().conv(2, (2,), padding="valid").lif().out()),
    "pool folded into a kernel": (
        (2, 9, 8),
        lambda n: n.conv(3, (3, 2), 1, 1, (2, 1)).pool(nir.AvgPool2d, (2, 3)).lif().out(),
    ),
    "padded pool of currents": (
        (1, 6, 6),
        lambda n: n.conv(2, (3, 3)).pool(nir.SumPool2d, (3, 3), (2, 2), (1, 1)).lif().out(),
    ),
    "pools of spikes": (
        (2, 9, 9),
        lambda n: (
            n.lif().pool(nir.AvgPool2d).conv(3, (2, 2)).lif().pool(nir.SumPool2d, (2, 2), (1, 1)).linear(5).lif().out()
        ),
    ),
    "pool of the input": (
        (2, 4, 6),
        lambda n: n.pool(nir.SumPool2d).pool(MaxPool2d, (2, 2), (1, 1), (1, 1)).lif().out(),
    ),
    "maximum of currents": ((1, 7, 7), lambda n: n.conv(2, (3, 3)).pool(MaxPool2d).lif().pool(MaxPool2d).out()),
    "convolutions in a row": ((1, 6, 6), lambda n: n.conv(2, (3, 3)).conv(2, (2, 2), 1, 1).linear(4).lif().out()),
    "gains that vary in a channel": (
        (2, 4, 4),
        lambda n: n.scale().conv(4, (3, 3), 1, 1, groups=2).lif(varied=True).out(),
    ),
    "skip and recurrence": (
        (2, 4, 4),
        lambda n: (
            n.conv(2, (3, 3), 1, 1)
            .lif("a")
            .joins(("input", "a"))
            .out()
            .back_to("a", (2, 4, 4))
            .pool(nir.SumPool2d, (3, 3), (1, 1), (1, 1))
            .scale()
            .joins((n.last, "a"))
        ),
    ),
    "delays and a threshold": (
        (6,),
        lambda n: n.delay().linear(5).delay().add(nir.Threshold(np.full(5, 0.1))).delay().out(),
    ),
    "read both at once and late": (
        (4,),
        lambda n: n.linear(4).scale().lif("a").linear(4).lif("b").out().joins(("b", "n2"), ("a", "n2"), ("a", "b")),
    ),
    "several inputs and outputs": ((5,), two_inputs_and_outputs),
}


def prepare(name, kind="binary", bits=16):
    shape, build = NETS[name]
    net = build(Net(list(NETS).index(name), shape))
    write_nir(net.nodes, net.edges)
    size = sum(node.input_type["input"].prod() for node in net.nodes.values() if isinstance(node, nir.Input))
    inputs = net.random.normal(0.3, 1, (4, 12, size))
    inputs = {"binary": 1.0 * (inputs > 0.6), "signed": np.sign(np.rint(inputs)), "analog": inputs}[kind]
    np.savez("data.npz", inputs=inputs)
    write("net.yaml", f"model: model.nir\nframework: nir\ndt: 1\ndata: data.npz\nprecision: {{weights: {bits}}}")
    return inputs, np.array([literally(net.nodes, net.edges, sample) for sample in inputs])
