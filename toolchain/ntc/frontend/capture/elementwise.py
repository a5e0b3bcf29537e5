"""Each elementwise operator of torch in the operations of a cell's step."""

from collections.abc import Callable
from typing import Any

from ntc.frontend.capture.signals import Signal
from ntc.frontend.capture.values import Value

Make = Callable[..., Signal]
"""Takes an operator of a step and its operands, which may be numbers."""

Rule = Callable[..., Signal | None]
"""Takes `Make` and then the arguments of torch's operator, with tensors as signals. None if it has no rule for them."""


def _plain(operator: str) -> Rule:
    return lambda make, *operands: make(operator, *operands)


def _scaled(make: Make, operand: Any, factor: Any) -> Any:
    return operand if isinstance(factor, int | float) and factor == 1 else make("*", factor, operand)


def _clamp(make: Make, x: Signal, min: Any = None, max: Any = None) -> Signal:
    x = x if min is None or min == -float("inf") else make("max", x, min)
    return x if max is None or max == float("inf") else make("min", x, max)


def _ceil(make: Make, x: Signal) -> Signal:
    return make("-", 0, make("floor", make("-", 0, x)))


def truncate(make: Make, x: Signal) -> Signal:
    return make("*", make("where", make("<", x, 0), -1, 1), make("floor", make("abs", x)))


def _operands(signal: Any, operator: str) -> tuple[Signal, ...]:
    value = signal.source if isinstance(signal, Signal) else None
    return value.operands if isinstance(value, Value) and value.operator == operator else ()


def _multiply(make: Make, a: Any, b: Any) -> Signal:
    """s * floor(s * x / n), where s = 2 * (x > 0) - 1, rounds towards 0. As written, it would need far more bits."""
    match _operands(a, "-"), [_operands(quotient, "/") for quotient in _operands(b, "floor")]:
        case (twice, one), [(size, unit)] if one.is_number(1) and not unit.terms and (unit.offset > 0).all():
            match _operands(twice, "*"), _operands(size, "*"):
                case (bit, two), (sign, x) if two.is_number(2) and sign.content == a.content:
                    match _operands(bit, ">"):
                        case compared, zero if compared.content == x.content and zero.is_number(0):
                            return truncate(make, make("/", x, unit))
    return make("*", a, b)


def _divide(make: Make, a: Any, b: Any, rounding_mode: str | None = None) -> Signal:
    quotient = make("/", a, b)
    return (
        truncate(make, quotient) if rounding_mode == "trunc" else make("floor", quotient) if rounding_mode else quotient
    )


def _power(make: Make, x: Any, power: Any) -> Signal | None:
    if not isinstance(x, Signal) or power not in (1, 2, 3):
        return None
    return x if power == 1 else make("*", x, x) if power == 2 else make("*", make("*", x, x), x)


def _hard_sigmoid(make: Make, x: Signal) -> Signal:
    return make("/", _clamp(make, make("+", x, 3), 0, 6), 6)


def _elu(make: Make, x: Signal, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Signal:
    below = make("-", make("exp", _scaled(make, make("min", x, 0), input_scale)), 1)
    total: Signal = _scaled(make, make("+", make("max", x, 0), _scaled(make, below, alpha)), scale)
    return total


def _heaviside(make: Make, x: Signal, at_zero: Signal) -> Signal | None:
    if at_zero.terms or set(at_zero.offset) not in ({0}, {1}):
        return None
    return make(">=" if at_zero.offset[0] else ">", x, 0)


RULES: dict[str, Rule] = {
    **{name: _plain(name) for name in ("abs", "floor", "sigmoid", "tanh", "exp", "where")},
    **{name: _plain(symbol) for name, symbol in {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}.items()},
    **{name: _plain(symbol) for name, symbol in {"eq": "==", "ne": "!="}.items()},
    **{name: _plain(name[:3]) for name in ("minimum", "maximum")},
    "add": lambda make, a, b, alpha=1: make("+", a, _scaled(make, b, alpha)),
    "sub": lambda make, a, b, alpha=1: make("-", a, _scaled(make, b, alpha)),
    "rsub": lambda make, a, b, alpha=1: make("-", b, _scaled(make, a, alpha)),
    "mul": _multiply,
    "neg": lambda make, x: make("*", -1, x),
    "div": _divide,
    "rshift": lambda make, x, bits: None if isinstance(bits, Signal) else make("floor", make("/", x, 2**bits)),
    "lshift": lambda make, x, bits: None if isinstance(bits, Signal) else make("*", x, 2**bits),
    "floor_divide": lambda make, a, b: _divide(make, a, b, "floor"),
    "reciprocal": lambda make, x: make("/", 1, x),
    "pow": _power,
    "addcmul": lambda make, x, a, b, value=1: make("+", x, _scaled(make, make("*", a, b), value)),
    "addcdiv": lambda make, x, a, b, value=1: make("+", x, _scaled(make, make("/", a, b), value)),
    "remainder": lambda make, a, b: make("-", a, make("*", b, _divide(make, a, b, "floor"))),
    "lerp": lambda make, a, b, weight: make("+", a, make("*", weight, make("-", b, a))),
    "round": lambda make, x, decimals=0: None if decimals else make("round", x),
    "ceil": _ceil,
    "trunc": truncate,
    "sign": lambda make, x: make("-", make(">", x, 0), make("<", x, 0)),
    "heaviside": _heaviside,
    "masked_fill": lambda make, x, mask, value: make("where", mask, value, x),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda make, x, most: _clamp(make, x, None, most),
    "hardtanh": lambda make, x, least=-1, most=1: _clamp(make, x, least, most),
    "relu": lambda make, x: make("max", x, 0),
    "leaky_relu": lambda make, x, slope=0.01: make("max" if slope <= 1 else "min", x, make("*", slope, x)),
    "threshold": lambda make, x, level, value: make("where", make(">", x, level), x, value),
    "prelu_kernel": lambda make, x, slope: make("+", make("max", x, 0), make("*", slope, make("min", x, 0))),
    "hardsigmoid": _hard_sigmoid,
    "hardswish": lambda make, x: make("*", x, _hard_sigmoid(make, x)),
    "elu": _elu,
    "silu": lambda make, x: make("*", x, make("sigmoid", x)),
}
ON_BOOLEANS: dict[str, Rule] = {
    **{name: _plain("and") for name in ("bitwise_and", "logical_and", "mul", "minimum")},
    **{name: _plain("or") for name in ("bitwise_or", "logical_or", "add", "maximum")},
    **{name: _plain("!=") for name in ("bitwise_xor", "logical_xor")},
    **{name: lambda make, x: make("-", 1, x) for name in ("bitwise_not", "logical_not")},
}
"""For a result of torch.bool. Their operands are first made 0 or 1."""
