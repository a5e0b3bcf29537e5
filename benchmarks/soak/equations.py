"""Random equations for `type: cell`: neurons in the idioms that people write, with arbitrary expressions mixed in."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ntc.ir.arrays import Floats

NAMES = ("v", "w", "theta", "int")  # the last two are not a single letter, and one is a keyword of C
RESETS_BEFORE = ("v * (1 - z)", "(v - z * {threshold})", "where(z, {reset}, v)", "(v - v * z)", "v")
RESETS_AFTER = (
    "v = v - z * {threshold}",
    "v = where(z, {reset}, v)",
    "v = (1 - z) * v + z * {reset}",
    "v += z * ({reset} - v)",
    "v = max(v - z, -1.5)",
)
AFFINE = (
    "({a} + {b})",
    "({a} - {b})",
    "{factor} * {a}",
    "{a} / 3",
    "-{a}",
    "max({a}, {b})",
    "min({a}, {factor})",
    "abs({a})",
    "where({bit}, {a}, {b})",
    "({bit}) * {a}",
    "({factor} + ({bit})) * {a}",
    "floor({a})",
    "round(2 * {a})",
)
NONLINEAR = (
    "{a} * {b}",
    "({a}) ** 2",
    "sigmoid({a})",
    "tanh({a})",
    "exp(min({a}, 1.5))",
    "{a} / (1 + abs({b}))",
    "sigmoid({a}) * {b}",
)
BITS = ("{a} > {b}", "{a} <= {factor}", "-1 < {a} < 0.5", "({a} >= 0.25 or {b} < -0.5)", "(not {a} > 0.1)", "z == 0")


@dataclass
class RandomCell:
    """`sums` names the sums of synapses that its step reads."""

    random: np.random.Generator
    size: int
    affine: bool
    sums: tuple[str, ...] = ("x",)
    parameters: dict[str, Floats] = field(default_factory=dict)

    def _pick(self, choices: Sequence[str]) -> str:
        return choices[int(self.random.integers(len(choices)))]

    def _chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def _number(self, low: float, high: float) -> str:
        """Written out, or a parameter, which may differ from neuron to neuron."""
        if self._chance(0.3):
            return f"({self.random.uniform(low, high):.2f})"
        name = f"p{len(self.parameters)}"
        self.parameters[name] = self.random.uniform(low, high, self.size if self._chance(0.6) else 1)
        return name

    def _filled(self, pattern: str, names: Sequence[str], depth: int) -> str:
        parts = {key: self._expression(names, depth - 1) for key in ("a", "b") if f"{{{key}}}" in pattern}
        parts |= {"factor": self._number(-1.5, 1.5)} if "{factor}" in pattern else {}
        if "{bit}" in pattern:
            parts["bit"] = "z" if self._chance(0.3) else self._filled(self._pick(BITS), names, depth)
        return pattern.format(**parts)

    def _expression(self, names: Sequence[str], depth: int) -> str:
        if depth <= 0 or self._chance(0.2):
            return self._pick(names)
        return f"({self._filled(self._pick(AFFINE if self.affine or self._chance(0.5) else NONLINEAR), names, depth)})"

    def step(self) -> tuple[str, str]:
        """The text, and the name that it emits."""
        others = list(NAMES[1 : self.random.integers(1, len(NAMES) + 1)])
        names = ["v", *others, *self.sums]
        constants = {"threshold": self._number(0.4, 1.5), "reset": self._number(-0.4, 0.3)}
        if self._chance(0.1):
            value = " + ".join([self._expression(self.sums, 2), *self.sums])
            return f"z = x > 0.5\ny = max({value}, 0)", "y"

        lines = [f"{name} = {self._number(0.2, 0.97)} * {name} + {self._drive(names)}" for name in others]
        late, refractory, counts = self._chance(0.5), self._chance(0.2), self._chance(0.15)
        kept = self._pick(RESETS_BEFORE).format(**constants) if late else "v"
        drive = " + ".join([*self.sums, *(f"{self._number(-0.5, 0.1)} * {name}" for name in others)])
        drive += f" + 0.2 * {self._expression(names, 2)}" if self._chance(0.4) else ""
        update = f"{self._number(0.3, 0.97)} * {kept} + {self._number(0.3, 1.2)} * ({drive})"
        lines.insert(
            self.random.integers(len(lines) + 1), f"v = where(r > 0, v, {update})" if refractory else f"v = {update}"
        )
        raised = f" + abs({others[-1]})" if others and self._chance(0.3) else ""
        lines.append(f"z = v {self._pick(['>', '>='])} {constants['threshold']}{raised}")
        if counts:
            lines.append(f"n = max(floor(v / {constants['threshold']}), 0); v = v - n * {constants['threshold']}")
        elif not late:
            lines.append(self._pick(RESETS_AFTER).format(**constants))
        if refractory:
            lines.append("r = where(z, 2, max(r - 1, 0))")
        return "\n".join(lines), "n" if counts else "z" if self._chance(0.8) else self._pick(["v", *others])

    def _drive(self, names: Sequence[str]) -> str:
        parts = [f"{self._number(0, 0.6)} * z", f"{self._number(0, 0.5)} * v", f"0.1 * {self._expression(names, 2)}"]
        return " + ".join([part for part in parts if self._chance(0.6)] or parts[:1])
