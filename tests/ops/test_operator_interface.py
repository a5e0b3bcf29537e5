"""A new operator is one module and one template. This one also has a control input, as a learner would."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import jinja2
import numpy as np
import pytest

from helpers import SIM, cli_json, host_engine, virtual_m4, write
from ntc.codegen.render import environment
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ir.arrays import OUT
from ntc.ir.c_layer import Buffer, CLayer
from ntc.ir.formats import BINARY
from ntc.ir.graph import Layer
from ntc.ir.learned import Learned
from ntc.ir.learner import Learner
from ntc.ir.program import IntLayer
from ntc.ops.spec import LayerSpec, Size

TEMPLATE = """
{% from "library/events.j2" import emit %}
{% macro step(layer) %}
static void {{ name }}_{{ layer.id }}_step({{ name }}_state_t *state)
{
    {{ name }}_{{ layer.id }}_t *const self = &state->{{ layer.id }};
    uint16_t *next = self->events;
    for (uint32_t e = 0; !self->freeze && e < state->{{ layer_named[layer.op.source].id }}.count; e++) {
        self->on[state->{{ layer_named[layer.op.source].id }}.events[e]] ^= 1;
    }
    for (uint32_t j = 0; j < {{ layer.size }}; j++) {
        if (self->on[j]) {
            {{ emit(layer, "j") }}
        }
    }
    self->count = (uint32_t)(next - self->events);
}
{% endmacro %}
"""


def toggled(state, spikes):
    on = np.where(state["freeze"] != 0, state["on"], (state["on"] + spikes) % 2)
    return {**state, "on": on, OUT: on}


@dataclass(frozen=True, eq=False)
class Toggle(Layer):
    source: str
    spiking = True

    @property
    def sources(self):
        return (self.source,)

    def initial(self, batch):
        return {"freeze": np.zeros((batch, 1)), **dict.fromkeys(("on", OUT), np.zeros((batch, self.size)))}

    def step(self, state, signals):
        return toggled(state, signals[self.source])

    def lower(self, formats):
        return IntToggle(self.name, self.size, BINARY, self.source)


@dataclass(frozen=True, eq=False)
class IntToggle(IntLayer):
    source: str
    controls = ("freeze",)

    @property
    def variables(self):
        return {"on": self.size}

    def step(self, state, signals):
        return toggled(state, signals[self.source])

    def in_c(self):
        return CLayer("toggle.c.j2", self, variables={"on": Buffer(np.dtype(np.uint8), self.size, "0 or 1")})


@dataclass(frozen=True, eq=False)
class Latch(Toggle, Learner):
    """The same, but what it holds outlasts a sample."""

    learned, controls = ("on",), ("freeze",)
    identity: ClassVar = {}

    def lower(self, formats):
        return IntLatch(self.name, self.size, BINARY, self.source)


class IntLatch(IntToggle):
    learned: ClassVar = {"on": Learned(0, 1)}


class ToggleSpec(LayerSpec):
    size: Size

    def build(self, builder):
        builder.expect_source(builder.previous, self.size, "size")
        return (Toggle if self.type == "toggle" else Latch)(self.name, self.size, builder.previous)


@pytest.fixture(autouse=True)
def _net(_in_a_scratch_folder, monkeypatch):
    monkeypatch.setattr(ToggleSpec, "types", ("toggle", "latch"), raising=False)  # for these tests alone
    loaders = [jinja2.DictLoader({"toggle.c.j2": TEMPLATE}), environment().loader]
    monkeypatch.setattr(environment(), "loader", jinja2.ChoiceLoader(loaders))
    write("net.yaml", "layers: [{name: t, type: toggle, size: 2}, {name: sum, type: li, decay: 0, weights: [[1, 2]]}]")


def test_the_commands_work_with_it():
    assert cli_json("compile", "net.yaml")["ram_bytes"] > 0
    assert cli_json("check", "net.yaml")["bit_exact"]
    assert cli_json("hil", "--port", SIM)["bit_exact"]


def test_every_engine_takes_controls_in_a_closed_loop():
    model = load(Path("net.yaml"))
    with virtual_m4(model.program) as board:
        for engine in (FloatEngine(model.graph), IntEngine(model.program), host_engine(model.program), board):
            engine.reset()
            outputs = [0]
            for freeze in (0, 0, 1, 0, 0):
                engine.control("t", "freeze", np.array([freeze]))
                outputs.append(engine.step(np.array([[1, outputs[-1] % 2]]))[0, 0])
            assert outputs == [0, 1, 2, 2, 3, 0], type(engine)
            assert engine.state()["t"]["on"].tolist() == [[0, 0]]


def test_each_instance_has_its_own_controls():
    program = load(Path("net.yaml")).program
    for engine in (IntEngine(program), host_engine(program)):
        engine.reset(3)
        engine.control("t", "freeze", np.array([0, 1, 0]))
        assert engine.step(np.ones((3, 2))).ravel().tolist() == [3, 0, 3]


def test_an_operator_that_names_a_learned_variable_gets_clear_and_checkpoints():
    write("net.yaml", Path("net.yaml").read_text().replace("toggle", "latch"))
    model, saved = load(Path("net.yaml")), set()
    with virtual_m4(model.program) as board:
        in_float = FloatEngine(model.graph, model.program)
        for engine in (in_float, IntEngine(model.program), host_engine(model.program), board):
            engine.reset()
            engine.step(np.array([[0, 1]]))
            engine.control("t", "freeze", np.array([1]))
            engine.clear()
            assert not engine.state()["sum"]["v"].any()
            assert engine.step(np.array([[1, 1]])).item() == 2, type(engine)
            saved.add(checkpoint := engine.save())
            engine.reset()
            engine.load(checkpoint)
            assert engine.step(np.array([[1, 0]])).item() == 3, type(engine)
    assert len(saved) == 1
