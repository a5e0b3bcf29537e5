"""Reads the text of a step. Python's parser finds its structure, and none of it is ever run."""

import ast
import functools
import warnings

from ntc import limits
from ntc.errors import suggest
from ntc.ir.equation import NAME, NUMBER, Assignment, Equation, EquationError, Expression, Position

SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.USub: "negate"},
    **{ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "and", ast.BitAnd: "and", ast.Or: "or", ast.BitOr: "or", ast.Not: "not", ast.Invert: "not"},
}
ARGUMENTS = {"where": 3, "min": 2, "max": 2, "abs": 1, "floor": 1, "round": 1, "sigmoid": 1, "tanh": 1, "exp": 1}
LANGUAGE = f"a step has numbers, names, + - * /, **2, comparisons, and, or, not, {', '.join(ARGUMENTS)}"
REMEDIES: dict[type[ast.AST], str] = {
    ast.BitXor: "write a square as x**2",
    ast.IfExp: "write where(condition, a, b)",
    ast.FloorDiv: "write floor(a / b)",
    ast.Attribute: "write the name alone, as in exp(x)",
    ast.Subscript: "a name stands for one neuron's value, so it takes no index",
}


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Equation:
    start = Position(0, 0)
    if len(text) > limits.STEP_CHARACTERS:
        raise EquationError(f"the step is past the limit of {limits.STEP_CHARACTERS:,} characters", start)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
    except SyntaxError as error:
        position = Position((error.lineno or 1) - 1, max(error.offset or 1, 1) - 1)
        raise EquationError(f"{error.msg}; each line is `name = expression`", position) from None
    except (ValueError, RecursionError, MemoryError):
        raise EquationError("the step is not text, or nests too deeply; split it into several lines", start) from None
    if not module.body:
        raise EquationError("the step is empty; write lines such as `v = decay * v + x`", start)
    return Equation(tuple(map(_Reader(text).assignment, module.body)))


class _Reader:
    def __init__(self, text: str) -> None:
        self._lines = text.encode().splitlines()
        self._operations = 0

    def assignment(self, statement: ast.stmt) -> Assignment:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                expression = self._expression(value, 0)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=symbol, value=value):
                expression = self._expression(ast.copy_location(ast.BinOp(target, symbol, value), statement), 0)
            case _:
                remedy = "; for a choice, write where(condition, a, b)" if isinstance(statement, ast.If) else ""
                raise EquationError(f"each line must be `name = expression`{remedy}", self._position(statement))
        return Assignment(name, expression, self._position(statement), ast.unparse(statement))

    def _position(self, node: ast.expr | ast.stmt) -> Position:
        """The parser counts bytes."""
        return Position(node.lineno - 1, len(self._lines[node.lineno - 1][: node.col_offset].decode()))

    def _expression(self, node: ast.expr, depth: int) -> Expression:
        position = self._position(node)
        if depth > limits.NESTING:
            raise EquationError(f"nested past the limit of {limits.NESTING} levels; name a part of it", position)

        def combined(operator: str, *operands: ast.expr | Expression) -> Expression:
            self._operations += 1
            if self._operations > limits.STEP_OPERATIONS:
                raise EquationError(f"the step is past the limit of {limits.STEP_OPERATIONS} operations", position)
            parts = (part if isinstance(part, Expression) else self._expression(part, depth + 1) for part in operands)
            return Expression(operator, position, tuple(parts))

        match node:
            case ast.Name(id=name):
                return Expression(NAME, position, name=name)
            case ast.Constant(value=int() | float() as number):
                if not abs(number) <= limits.MAGNITUDE:
                    raise EquationError(f"a number must lie within +-{limits.MAGNITUDE:g}", position)
                return Expression(NUMBER, position, number=float(number))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._expression(operand, depth + 1)
            case ast.UnaryOp(op=symbol, operand=operand):
                return combined(SYMBOLS[type(symbol)], operand)
            case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in SYMBOLS:
                return combined(SYMBOLS[type(symbol)], left, right)
            case ast.BoolOp(op=symbol, values=[first, second, *others]):
                joined = functools.partial(combined, SYMBOLS[type(symbol)])
                return functools.reduce(joined, others, joined(first, second))
            case ast.Compare(left=left, ops=symbols, comparators=rights) if all(type(s) in SYMBOLS for s in symbols):
                pairs = zip(symbols, [left, *rights], rights, strict=False)
                tests = (combined(SYMBOLS[type(symbol)], *sides) for symbol, *sides in pairs)
                return functools.reduce(functools.partial(combined, "and"), tests)
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=keywords):
                if function not in ARGUMENTS:
                    raise EquationError(f"unknown function {function!r}; {suggest(function, ARGUMENTS)}", position)
                if keywords or len(arguments) != ARGUMENTS[function]:
                    count = ARGUMENTS[function]
                    raise EquationError(f"{function} takes {count} value{'s' * (count > 1)}, unnamed", position)
                return combined(function, *arguments)
        part = getattr(node, "op", None) or getattr(node, "func", node)
        raise EquationError(f"this is not allowed here; {REMEDIES.get(type(part), LANGUAGE)}", position)
