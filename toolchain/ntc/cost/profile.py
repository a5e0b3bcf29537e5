"""The cycles of each layer. The virtual board counts them from outside; a real one needs firmware that does."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from elftools.dwarf.ranges import BaseAddressEntry
from elftools.elf.elffile import ELFFile

from ntc.build.image import Image
from ntc.codegen.context import Context
from ntc.engines.board import BoardEngine
from ntc_hil.board import Board
from ntc_hil.protocol import Build
from ntc_hil.symbols import Symbol
from ntc_hil.virtual.machine import Machine

RUN_TIME = ("__", "compiler_rt", "mem")  # how the names of the compiler's own routines begin


@dataclass(frozen=True)
class Profile:
    """A layer's code is its function, wherever the compiler inlined it, and whatever that calls."""

    machine: Machine
    layers: list[str]

    @staticmethod
    def start(context: Context, elf: bytes, machine: Machine) -> "Profile | None":
        """None if the ELF does not say where the layers are."""
        step, functions = f"{context.prefix}_step", [s for s in machine.symbols.values() if s.is_function]
        inlined = _inlined(parsed := ELFFile(io.BytesIO(elf)), step)

        def code(name: str) -> list[range]:
            return [_span(s) for s in functions if s.name.partition(".")[0] == name] + inlined.get(name, [])

        layers = {layer.name: code(f"{context.prefix}_{layer.id}_step") for layer in context.layers}
        for layer in context.layers:  # one that is passing runs when its reader calls this
            layers[layer.name] += code(f"{context.prefix}_{layer.id}_rows")
        # An input has no step where the next layer reads the caller's array.
        if not all(layers[layer.name] for layer in context.layers if layer.position or layer.lists_events):
            return None
        in_flash, in_ram = Image(parsed).library()
        others = (s for s in functions if s.address not in in_flash and s.address not in in_ram)
        harness = [_span(s) for s in others if not s.name.startswith(RUN_TIME)]
        machine.divide([harness, code(step), *layers.values()])
        return Profile(machine, list(layers))

    def means(self, steps: int) -> dict[str, float]:
        """Per step, by layer."""
        return {name: cycles / steps for name, cycles in zip(self.layers, self.machine.spent()[2:], strict=True)}


@dataclass(frozen=True)
class FirmwareProfile:
    """Each layer's figure holds a part of the two readings of the counter around it."""

    board: Board
    before: dict[str, int]  # ticks by layer

    def means(self, steps: int) -> dict[str, float]:
        """Per step, by layer."""
        pairs = zip(self.before.items(), self.board.build().layer_ticks, strict=True)
        return {name: self.board.hello.counter.scaled(now - before) / steps for (name, before), now in pairs}


def start_profile(
    context: Context, elf: bytes | None, engine: BoardEngine, build: Build
) -> Profile | FirmwareProfile | None:
    if build.layer_ticks:
        names = (layer.name for layer in context.layers)
        return FirmwareProfile(engine.board, dict(zip(names, build.layer_ticks, strict=True)))
    return Profile.start(context, elf, engine.machine) if elf and engine.machine else None


def _span(symbol: Symbol) -> range:
    return range(symbol.address, symbol.address + symbol.size)


def _inlined(elf: ELFFile, function: str) -> dict[str, list[range]]:
    """By name, the code of what was inlined straight into a function, from the debugging information."""
    found: dict[str, list[range]] = {}
    if elf.get_section_by_name(".debug_info") is None:
        return found
    for unit in elf.get_dwarf_info().iter_CUs():
        for outer in unit.get_top_DIE().iter_children():
            if outer.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in outer.attributes and _name(outer) == function:
                for inner in outer.iter_children():
                    if inner.tag == "DW_TAG_inlined_subroutine":
                        found.setdefault(_name(inner), []).extend(_ranges(inner))
                return found
    return found


def _name(entry: Any) -> str:
    if "DW_AT_abstract_origin" in entry.attributes:
        return _name(entry.get_DIE_from_attribute("DW_AT_abstract_origin"))
    return entry.attributes["DW_AT_name"].value.decode() if "DW_AT_name" in entry.attributes else ""


def _ranges(entry: Any) -> Iterator[range]:
    attributes = entry.attributes
    if "DW_AT_low_pc" in attributes:
        low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
        yield range(low, high.value + (0 if high.form == "DW_FORM_addr" else low))
    elif "DW_AT_ranges" in attributes:
        base = entry.cu.get_top_DIE().attributes["DW_AT_low_pc"].value
        for part in entry.dwarfinfo.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, entry.cu):
            if isinstance(part, BaseAddressEntry):
                base = part.base_address
            else:
                start = 0 if part.is_absolute else base
                yield range(start + part.begin_offset, start + part.end_offset)
