"""Seeded PyTorch modules, put together from the idioms in which people write their own neurons."""

import functools
import itertools

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

INPUTS, CLASSES = 5, 4


class Boxcar(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.gt(0).to(x.dtype)


def straight_through(x):
    soft = torch.sigmoid(4 * x)
    return ((x >= 0).to(x.dtype) - soft).detach() + soft


def gradient_injection(x):
    return (x > 0).to(x.dtype).detach() + (x - x.detach()) * torch.atan(x).detach()


def masked_set(v, z, threshold):
    v = v.clone()
    v[z > 0.5] = -0.1
    return v


def masked_subtract(v, z, threshold):
    v = v.clone()
    v[z.bool()] -= 0.7
    return v


SPIKES = [
    Boxcar.apply,
    gradient_injection,
    lambda x: (x > 0).type_as(x),
    straight_through,
    lambda x: torch.heaviside(x, x.new_zeros(1)),
]
RESETS = [
    lambda v, z, threshold: v * (1 - z),
    lambda v, z, threshold: v - z * threshold,
    lambda v, z, threshold: torch.where(z > 0.5, torch.full_like(v, 0.2), v),
    lambda v, z, threshold: v.masked_fill(z > 0.5, 0),
    lambda v, z, threshold: v.clone().sub_(z, alpha=0.8).clamp_(min=-1),
    masked_set,
    masked_subtract,
]
DECAYS = [torch.sigmoid, lambda p: torch.exp(-1 / (1 + p.abs())), lambda p: p.clamp(0.3, 0.95), lambda p: 0.8]
BETWEEN = [torch.relu, F.relu6, torch.tanh, torch.sigmoid, torch.abs, lambda x: x.clamp(-1, 1), F.elu, F.hardswish]
NOT_COMPILED = [torch.sin, lambda x: F.layer_norm(x, x.shape[-1:]), lambda x: x.sort(-1).values]


class Cell(nn.Module):
    def __init__(self, pick, chance, sources, size):
        super().__init__()
        self.size, self.spike, self.reset, self.decay = size, pick(SPIKES), pick(RESETS), pick(DECAYS)
        self.wiring = pick(["plain", "plain", "recurrent", "masked", "cat", "gated"])
        self.extra = pick([None, None, "current", "adaptation", "threshold", "refractory"])
        self.late, self.in_place, self.first = chance(0.4), chance(0.3), pick(["zeros", "zeros", "number", "learned"])
        self.w = nn.Linear(sources + size * (self.wiring == "cat"), size * (1 + (self.wiring == "gated")))
        self.w.weight.data *= 4
        self.r = nn.Linear(size, size, bias=chance(0.5))
        self.register_buffer("mask", 1 - torch.eye(size))
        self.tau, self.v0 = nn.Parameter(2 * torch.rand(size)), nn.Parameter(0.4 * torch.rand(size))
        self.threshold = nn.Parameter(0.5 + torch.rand(size)) if chance(0.5) else 0.6

    def start(self, x):
        zeros = x.new_zeros(len(x), self.size)
        v = {"zeros": zeros.clone(), "number": zeros if self.late or self.extra else 0, "learned": zeros + self.v0}
        return v[self.first], zeros, zeros + 0.1 * (self.first == "learned" and self.extra == "threshold")

    def forward(self, x, state):
        v, z, w = state
        current, decay = self.w(torch.cat([x, z], 1) if self.wiring == "cat" else x), self.decay(self.tau)
        if self.wiring in ("recurrent", "masked"):
            current = current + (self.r(z) if self.wiring == "recurrent" else z @ (self.r.weight * self.mask))
        if self.wiring == "gated":
            current, gate = current.chunk(2, 1)
            decay = 0.95 * gate.sigmoid()
        threshold = self.threshold
        if self.extra == "current":
            current = w = 0.6 * w + current
        elif self.extra == "adaptation":
            w = 0.9 * w + 0.05 * v + 0.3 * z
            current = current - w
        elif self.extra == "threshold":
            w = 0.95 * w + 0.2 * z
            threshold = threshold + w
        elif self.extra == "refractory":
            w = torch.where(z > 0.5, 2.0, (w - 1).relu())
            current = current * (w == 0)
        v = self.reset(v, z, threshold) if self.late else v
        v = v.clone().mul_(decay).add_(current) if self.in_place and torch.is_tensor(v) else decay * v + current
        z = self.spike(v - threshold)
        return z, (v if self.late else self.reset(v, z, threshold), z, w)


def smoothed(x):
    """Over three steps of [batch, steps, n]."""
    return F.avg_pool1d(F.pad(x.transpose(1, 2), (2, 0)), 3, 1).transpose(1, 2)


def shifted(x):
    return torch.cat([torch.zeros_like(x[:, :1]), x[:, :-1]], 1)


OVER_TIME = [
    smoothed,
    shifted,
    lambda x: x - shifted(x),
    lambda x: x.diff(dim=1, prepend=x[:, :1]),
    lambda x: F.pad(x[:, 1:] - x[:, :-1], (0, 0, 1, 0)),
    lambda x: F.pad(x, (0, 0, 2, 0)).unfold(1, 3, 1).sum(3),
]
NOT_CAUSAL = [lambda x: x.flip(1), lambda x: x - x.mean(1, keepdim=True), lambda x: x.roll(-1, 1)]
RULES = [
    lambda y: y,
    lambda y: y,
    lambda y: y.sum(1),
    lambda y: y.mean(1).softmax(1),
    lambda y: y.max(1).values,
    lambda y: y[:, -1],
    lambda y: y[:, 3:].mean(1),
    lambda y: y.softmax(2).sum(1),
    lambda y: functools.reduce(torch.add, y.unbind(1)) / y.shape[1],
    lambda y: functools.reduce(torch.maximum, y.unbind(1)),
    lambda y: F.pad(y, (0, 0, 1, 0)).amax(1),
    lambda y: y.mean(1).sigmoid(),
    lambda y: (y.softmax(2).mean(1) + 1e-8).log(),
    lambda y: y.sum(1).abs(),
]


class RandomModule(nn.Module):
    """`sound` says whether ntc should be able to compile it."""

    def __init__(self, seed):
        super().__init__()
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)

        def pick(choices):
            return choices[rng.integers(len(choices))]

        def chance(share):
            return rng.random() < share

        sizes = [INPUTS, *rng.integers(3, 9, pick([1, 2])).tolist()]
        self.cells = nn.ModuleList(Cell(pick, chance, *pair) for pair in itertools.pairwise(sizes))
        self.sound, self.one_loop, self.in_attributes = not chance(0.1), chance(0.5), chance(0.3)
        self.front = nn.Linear(INPUTS, INPUTS)
        self.between = pick(BETWEEN) if chance(0.3) else None
        self.over_time = pick(OVER_TIME) if chance(0.3) else None
        self.causal = nn.Conv1d(INPUTS, INPUTS, 2, dilation=2) if chance(0.15) else None
        self.centred = nn.Conv1d(INPUTS, INPUTS, 3, padding=1) if chance(0.15) else None
        if not self.sound:
            self.between, self.over_time = pick([(pick(NOT_COMPILED), None), (None, pick(NOT_CAUSAL))])
        # Their first steps may fit no repeated step, as each pads what the other gives.
        self.may_be_refused = sum(part is not None for part in (self.centred, self.causal, self.over_time)) > 1
        self.head, self.leaky, self.rule = nn.Linear(sizes[-1], CLASSES), chance(0.6), pick(RULES)
        # A first step that is all padding leaves a constant in the total.
        self.may_be_refused |= self.over_time in (shifted, OVER_TIME[4]) and self.rule in (
            RULES[7],
            RULES[8],
            RULES[12],
        )
        self.head_last = self.rule is RULES[2] and chance(0.5)
        self.axes, self.order = pick(
            [("batch,steps", (0, 1, 2)), ("steps,batch", (1, 0, 2)), ("batch,...,steps", (0, 2, 1))]
        )

    def _loop(self, cells, x):
        states, outputs = [cell.start(x) for cell in cells], []
        for step in range(x.shape[1]):
            value = x[:, step]
            for index, cell in enumerate(cells):
                if self.in_attributes:
                    value, cell.state = cell(value, cell.state if step else states[index])
                else:
                    value, states[index] = cell(value, states[index])
            outputs.append(value)
        return torch.stack(outputs, 1)

    def forward(self, x):
        x = x.permute(self.order)
        x = self.centred(x.transpose(1, 2)).transpose(1, 2) if self.centred else x
        x = self.between(self.front(x)) if self.between else x
        x = self.causal(F.pad(x.transpose(1, 2), (2, 0))).transpose(1, 2) if self.causal else x
        x = self.over_time(x) if self.over_time else x
        for cells in [self.cells] if self.one_loop else [[cell] for cell in self.cells]:
            x = self._loop(cells, x)
        if self.head_last:
            return self.head(x.mean(1))
        y, outputs = 0, []
        for current in self.head(x).unbind(1):
            outputs.append(y := 0.8 * y + current if self.leaky else current)
        return self.rule(torch.stack(outputs, 1))

    def sample(self, samples, steps):
        """Also as [samples, steps, n]."""
        x = torch.randn(samples, steps, INPUTS)
        return x.permute(self.order).contiguous(), x.numpy()
