"""Where two runs first part."""

from dataclasses import dataclass

from ntc.ir.arrays import OUT


@dataclass(frozen=True)
class Difference:
    sample: int
    step: int
    layer: str
    variable: str
    neuron: int
    expected: float
    got: float

    def __str__(self) -> str:
        variable = "output" if self.variable == OUT else self.variable
        return (
            f"sample {self.sample}, step {self.step}, layer {self.layer!r}, neuron {self.neuron}: "
            f"{variable} is {self.got:.10g}, expected {self.expected:.10g}"
        )
