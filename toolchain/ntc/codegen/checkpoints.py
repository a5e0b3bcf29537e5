"""What the templates know of a program's checkpoints."""

from dataclasses import dataclass

import numpy as np

from ntc.checkpoints import format as checkpoint_format
from ntc.checkpoints.format import Layout
from ntc.ir.c_layer import Constant


@dataclass(frozen=True)
class CheckpointContext:
    layout: Layout
    version: int = checkpoint_format.VERSION
    ratio_bits: int = checkpoint_format.RATIO_BITS
    slack_bits: int = checkpoint_format.SLACK_BITS

    @property
    def pins(self) -> list[str]:
        return self.layout.pins.decode().splitlines()

    @property
    def constants(self) -> dict[str, Constant]:
        formats = [entry.format for entry in self.layout.entries]
        tables = {
            "low": Constant(np.array([f.low for f in formats], np.int32), "the lowest code of each learned variable"),
            "high": Constant(np.array([f.high for f in formats], np.int32), "and the highest"),
            "lengths": Constant(np.array([e.length for e in self.layout.entries], np.uint32), "its number of codes"),
            "head": Constant(np.frombuffer(self.layout.head, np.uint8), "how every checkpoint of this build begins"),
        }
        if earlier := self.layout.earlier:
            contents = np.frombuffer(earlier.head[earlier.contents_start : earlier.pins_start], np.uint8)
            places = np.cumsum([0, *(not f.added for f in formats)], dtype=np.uint32)
            tables["earlier_contents"] = Constant(contents, "in a checkpoint of release 0.1, with their length")
            tables["earlier_places"] = Constant(
                places, "how many of its variables come before each of ours, and in all"
            )
        return tables
