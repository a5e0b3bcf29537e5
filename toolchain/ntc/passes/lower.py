"""From the front end's `Graph` to a `Program`, as named steps. The result of each is checked."""

from collections.abc import Callable

from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.passes.assumptions import assume_ranges
from ntc.passes.calibration import calibrate_learners, teach_known
from ntc.passes.given import Given
from ntc.passes.input_scales import scale_inputs
from ntc.passes.legal import check_graph, check_program
from ntc.passes.memory import plan_memory
from ntc.passes.quantise import quantise
from ntc.passes.rounding_data import round_with_data
from ntc.passes.traffic import tell_synapses, watch_traffic

PREPARING: tuple[Callable[[Graph, Given], Graph], ...] = (
    scale_inputs,  # gives inputs offsets and steps of their own, where one step would lose them
    teach_known,  # starts each learner that names labelled data from that data
    calibrate_learners,  # fills in what other learners leave open, from their sources' activity
    assume_ranges,  # measures the bounds that no proof gives
    round_with_data,  # sets samples aside for rounding 4-bit and 8-bit weights
    watch_traffic,  # sets samples aside, on which the back end can count events
)


def prepare(graph: Graph, given: Given) -> Graph:
    """Settles all that depends on data, so that `lower` needs none."""
    check_graph(graph, "the front end")
    for step in PREPARING:
        graph = step(graph, given)
        check_graph(graph, step.__name__)
    return graph


def lower(graph: Graph, identity: int = 0) -> Program:
    """It stands apart, as `tune` and others change a prepared graph and lower it again."""
    check_graph(graph, "prepare")
    program = quantise(graph, identity)
    check_program(program, graph, quantise.__name__)
    return plan_memory(tell_synapses(program, graph), graph)
