"""A layer of cells that is an image, as the template `images/cells.c.j2` needs it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ntc.backend.cells.addends import with_small_terms
from ntc.backend.cells.constants import Constants, numbers, with_fewer_thresholds
from ntc.backend.cells.job import Job, has_assembly
from ntc.backend.cells.loop import neurons_in_a_turn
from ntc.backend.cells.portable import Printer, Surroundings
from ntc.backend.cells.resting import Band, Resting, band, resting
from ntc.backend.cells.schedule import schedule
from ntc.backend.cells.statements import Emit, Schedule, Store, read_by
from ntc.backend.images.add_kernel import add_kernel
from ntc.backend.images.convolution import Convolution
from ntc.backend.images.maps import Map
from ntc.backend.images.order import by_position, goes_by_channel, of_neurons
from ntc.backend.images.pair_loop import PairKernels, pair_kernels
from ntc.backend.images.place import Place
from ntc.backend.images.pool import pooled_by_spikes
from ntc.backend.images.row_loop import Turn, row_kernel
from ntc.backend.images.scatter import Scatter
from ntc.backend.images.scatter_kernel import scatter_kernel
from ntc.backend.images.settle import settle_kernel
from ntc.backend.images.sums import RowSums, Scaled, Whole
from ntc.backend.layout import UINT32
from ntc.backend.synapses.choice import plan
from ntc.backend.tuning import Tuning
from ntc.ir.arrays import Array, Ints
from ntc.ir.c_layer import Buffer, CLayer, Constant, Kernel, per_neuron
from ntc.ir.image import Shape
from ntc.ops.cells.integer import IntCells
from ntc.ops.synapses.model import IntSynapses
from ntc.ops.window import Window

Feed = Convolution | Scaled | Whole


@dataclass(frozen=True)
class CellsByRows:
    layer: IntCells  # without variables, if its image forgets them
    place: Place
    schedule: Schedule
    feeds: tuple[Feed, ...]
    sums: tuple[RowSums, ...]  # as the portable C has them
    constants: Constants
    turn: Turn
    resting: Resting | None  # if so, only the columns that an event reached are updated
    adders: dict[str, Kernel]  # by the tag of their convolution
    kernel: Kernel | None
    marked: str | None  # the variable whose bit 31 the assembly flips
    pairs: PairKernels | None  # `kernel` is then theirs, or else for the rows that they leave
    pooled: Map | None  # of the pooling that the assembly does too

    @property
    def turns(self) -> int:
        """In a row."""
        return self.place.shape.columns // self.turn.positions

    @property
    def guarded(self) -> bool:
        return _guarded(self.feeds)

    @property
    def scatter(self) -> Scatter | None:
        return self.feeds[0] if isinstance(self.feeds[0], Scatter) else None

    @property
    def redoes_steps(self) -> bool:
        """Whether the portable C must stand by for whole steps."""
        return bool(self.scatter and (self.scatter.guarded or (self.scatter.band and self.fires_again)))

    @property
    def kept_lanes(self) -> list[str]:
        return [feed.kernel_sums for feed in self.feeds if isinstance(feed, Convolution) and feed.lanes and feed.kept]

    @property
    def fires_again(self) -> str:
        return self.resting.fires_again if self.resting else ""

    @property
    def leaves_gaps(self) -> bool:
        """Whether some neurons may put out nothing, not even a zero."""
        return not any(isinstance(statement, Emit) for statement in self.schedule.head)

    @property
    def indexes_state(self) -> bool:
        """Whether a neuron reads or writes a variable of its own, or a sum that lasts."""
        statements = self.schedule.statements
        loads = not read_by(statements).isdisjoint(self.layer.variables)
        return loads or any(isinstance(s, Store) for s in statements) or any(sums.lasting for sums in self.sums)

    @property
    def position_words(self) -> int:
        """Of the constants that vary."""
        return self.constants.span(self.place.shape.channels) // 4

    def update(self, prefix: str, emit: str) -> str:
        """The statements for neuron `j`. `emit` is C with {value} for what the neuron puts out."""
        layer = self.layer
        around = Surroundings(
            prefix,
            layer.format.value_bits,
            narrow=layer.state_bits == 16,
            sum="sum{tag}",
            emit=lambda value: emit.replace("{value}", value).strip().splitlines(),
        )
        return Printer(self.constants, self.sums, around).step(self.schedule, list(layer.variables))


def cells_by_rows(layer: IntCells, place: Place, tuning: Tuning) -> CLayer:
    shape, scheduled = place.shape, schedule(layer)
    assembled = has_assembly(scheduled, tuning)
    at_rest = resting(layer, scheduled) if _has_one_convolution(place) else None
    feeds = tuple(_feeds(layer, place, tuning, assembled, rests=at_rest is not None))
    at_rest = at_rest if isinstance(feeds[0], Convolution) and feeds[0].marks else None
    if at_rest and isinstance(feeds[0], Convolution) and not place.image.passing:
        feeds = (Scatter.choose(feeds[0], _band(layer, scheduled, at_rest)),)
    scatter = feeds[0] if isinstance(feeds[0], Scatter) else None
    scheduled = _for_map(scheduled, place)
    if place.image.forgets:
        layer = replace(layer, code=replace(layer.code, variables=()))
    if assembled and not tuning.thumb1:
        scheduled = with_small_terms(scheduled, layer.variables)

    groups = tuple(map(_as_read, feeds))
    periodic = all(goes_by_channel(number.values, shape) for number in numbers(scheduled.statements, groups))
    starts = _starts(layer, shape)
    lasting = {
        name: buffer for feed in feeds if isinstance(feed, Convolution) for name, buffer in feed.lasting().items()
    }
    if at_rest and at_rest.fires_again == "limited":
        lasting["limited"] = Buffer(UINT32, 1, "not 0 if a limited count may have left a neuron at its threshold")
    if pooled := pooled_by_spikes(place) if scatter and scatter.band else None:
        lasting["pooled"] = Buffer(UINT32, 1, f"not 0 if this step has done that of {pooled.owner} too")
    scratch = {name: buffer for feed in feeds for name, buffer in feed.scratch().items()}
    weights = {name: constant for feed in feeds for name, constant in feed.constants().items()}

    pairs = None
    if assembled and not at_rest:
        in_lanes = [_sums(feed, group, shape, tuning, True) for feed, group in zip(feeds, groups, strict=True)]
        pairs = pair_kernels(
            layer, in_lanes, place.output, place.layout(_variables(layer, None), lasting, {}, scratch), tuning
        )
        weights |= {"pairs": pairs.table} if pairs else {}

    def job_for(positions: int) -> tuple[Job, dict[str, Constant]]:
        neurons = by_position(shape)[: positions * shape.channels if periodic else None]
        own = tuple(replace(group, scales=group.scales[neurons], repeats=1) for group in groups)
        ordered = with_fewer_thresholds(of_neurons(scheduled, neurons, layer.size), own)
        constants = Constants.of(ordered, own)
        if assembled and not tuning.thumb1 and not shape.channels % 2:
            constants = constants.with_short_scales(own)
        fields = constants.fields() | starts | weights
        cells = replace(
            layer, code=replace(layer.code, variables=of_neurons(layer.code.variables, neurons, layer.size))
        )
        sums = tuple(_sums(feed, group, shape, tuning, assembled) for feed, group in zip(feeds, own, strict=True))
        layout = place.layout(_variables(layer, None), lasting, fields, scratch)
        return Job(cells, ordered, constants, sums, layout, tuning, shares_state=_guarded(feeds)), fields

    job, fields = job_for(1)
    turn = _turn(job, shape, periodic, at_rest is not None) if assembled else Turn(1, 1, periodic, False)
    job, fields = job_for(turn.positions) if turn.positions > 1 else (job, fields)
    if scatter and scatter.band:
        kernels = [settle_kernel(job, place.output, pooled, scatter.band)]
    else:
        kernels = [row_kernel(job, place.output, turn)] if assembled and (not pairs or pairs.watch) else []
    kernels += filter(None, (pairs.update, pairs.watch)) if pairs else ()
    kernel, marked = (kernels[0], job.marked) if assembled else (None, None)
    adders: dict[str, Kernel] = {f.tag: add_kernel(f) for f in feeds if isinstance(f, Convolution) and f.has_kernel}
    adders |= {scatter.tag: scatter_kernel(scatter)} if scatter else {}
    portable = tuple(
        _sums(feed, sums.synapses, shape, tuning, False) for feed, sums in zip(feeds, job.plans, strict=True)
    )
    dense = (kernel for feed in feeds if isinstance(feed, Whole) for kernel in feed.plan.kernels)
    return place.in_c(
        CLayer(
            template="images/cells.c.j2",
            context=CellsByRows(
                layer,
                place,
                job.schedule,
                feeds,
                portable,
                job.constants,
                turn,
                at_rest,
                adders,
                kernel,
                marked,
                pairs,
                pooled,
            ),
            constants=fields,
            variables=_variables(layer, marked),
            scratch=scratch,
            kept=lasting,
            offsets=job.layout.offsets if assembled else (),
            kernels=(*dense, *adders.values(), *kernels),
        )
    )


def _band(layer: IntCells, scheduled: Schedule, at_rest: Resting) -> Band | None:
    """For 16-bit neurons that differ in nothing but their scales."""
    unscaled = [replace(group, scales=np.ones_like(group.scales)) for group in layer.synapses]
    alike = not any(np.ptp(number.values) for number in numbers(scheduled.statements, unscaled))
    return band(layer, scheduled, at_rest) if alike and layer.state_bits == 16 else None


def _guarded(feeds: tuple[Feed, ...]) -> bool:
    return any(isinstance(feed, Convolution) and feed.guarded for feed in feeds)


def _has_one_convolution(place: Place) -> bool:
    first, *others = place.image.readings
    return first.convolves and not others and not place.output.dense


def _feeds(layer: IntCells, place: Place, tuning: Tuning, assembled: bool, rests: bool) -> Iterator[Feed]:
    alone = len(layer.synapses) == 1
    for group, reading, source, tag in zip(
        layer.synapses, place.image.readings, place.sources, place.tags, strict=True
    ):
        if not source:
            yield Whole(tag, group, place.shape.row_size, plan(_as_matrix(group), f"_all{tag}", tuning))
        elif reading.convolves:
            window = group.window or Window.over(source.shape)
            yield Convolution(tag, group, window, source, tuning, assembled, alone, rests, reading)
        else:
            yield Scaled(tag, group, place.shape.row_size, source)


def _as_matrix(group: IntSynapses) -> IntSynapses:
    """Only a convolution whose output has another shape than the layer's first comes here with a window."""
    if not (window := group.window):
        return replace(group, traffic=None, alone_on_input=False)
    matrix = window.convolve(group.weights, np.eye(window.sources, dtype=np.int64), group.repeats == window.positions)
    return replace(group, weights=matrix.T, window=None, repeats=1, traffic=None, alone_on_input=False)


def _as_read(feed: Feed) -> IntSynapses:
    """Kept currents are scaled already."""
    if isinstance(feed, Convolution) and feed.keeps_currents:
        return replace(feed.synapses, scales=np.ones_like(feed.synapses.scales), shift=0)
    return feed.synapses


def _sums(feed: Feed, group: IntSynapses, shape: Shape, tuning: Tuning, in_assembly: bool) -> RowSums:
    tag = feed.tag
    if not isinstance(feed, Convolution):
        return RowSums(tag, group, tuning, f"sums{tag}", feed.sum_bits, feed.peak, shape.channels)
    if feed.keeps_currents:
        largest = int(feed.synapses.currents.magnitude.max())
        return RowSums(tag, group, tuning, f"currents{tag}", 32, largest, shape.channels, 0, shape.row_size)
    sums = RowSums(tag, group, tuning, f"sums{tag}", feed.sum_bits, feed.peak, feed.pitch, feed.margin)
    if not in_assembly:
        return sums
    if isinstance(feed, Scatter):
        return replace(sums, array="lanes", bits=16, row_length=feed.row_length, in_scratch=True)
    return replace(sums, array=feed.kernel_sums, bits=8 * feed.kernel_bytes, row_length=feed.row_length * feed.kept)


def _for_map(scheduled: Schedule, place: Place) -> Schedule:
    """A layer that forgets stores no variable, and a dense map takes zeros too."""
    forgets, dense = place.image.forgets, place.output.dense
    scheduled = scheduled.mapped(lambda s: replace(s, certain=True) if dense and isinstance(s, Emit) else s)
    head, firing, quiet = (
        tuple(statement for statement in block if not (forgets and isinstance(statement, Store)))
        for block in (scheduled.head, scheduled.firing, scheduled.quiet)
    )
    return replace(scheduled, head=head, firing=firing, quiet=quiet)


def _turn(job: Job, shape: Shape, periodic: bool, anywhere: bool) -> Turn:
    """Few channels share a turn with those of the next columns."""
    block = max(1 << neurons_in_a_turn(job).bit_length() - 1, 2)
    block = (
        2 * block if job.tuning.dsp and not job.tuning.small and block < 16 and len(job.layer.variables) < 2 else block
    )
    plain = not anywhere and all(isinstance(sums, RowSums) and sums.pitch == shape.channels for sums in job.plans)
    positions = 1
    while plain and 2 * positions * shape.channels <= block and shape.columns % (2 * positions) == 0:
        positions *= 2
    return Turn(positions, block, periodic, anywhere)


def _starts(layer: IntCells, shape: Shape) -> dict[str, Constant]:
    def ordered(values: Array) -> Ints:
        return np.asarray(values[by_position(shape)[: shape.channels if goes_by_channel(values, shape) else None]])

    moved = (variable for variable in layer.code.variables if variable.start.any())
    return {f"start_{v.name}": per_neuron(ordered(v.start), f"{v.name} before the first step") for v in moved}


def _variables(layer: IntCells, marked: str | None) -> dict[str, Buffer]:
    def meaning(name: str) -> str:
        remark = ". The assembly flips bit 31 after a spike" * (name == marked)
        return f"[row][column][channel], {layer.range_of(name)}{remark}"

    return {name: Buffer(layer.state_dtype, layer.size, meaning(name)) for name in layer.variables}
