"""Which of a cell's real values share a step."""

from collections.abc import Iterator

from ntc.ir.step import Extreme, Limit, Select, Step, Sum


def step_groups(step: Step) -> dict[str, str]:
    """For each real value, the name of its group: that of a variable in it, if it has one."""
    reals = [name for name, kind in step.kinds.items() if kind == "real"]
    joined = {name: name for name in reals}  # SciPy's DisjointSet would cost every command the import of its clusters
    for one, other in _links(step):
        if step.kinds[one] == step.kinds[other] == "real":
            joined = {name: joined[one] if group == joined[other] else group for name, group in joined.items()}
    first: dict[str, str] = {}
    return {name: first.setdefault(joined[name], name) for name in reals}


def _links(step: Step) -> Iterator[tuple[str, str]]:
    """Values that are chosen between must share a step, and those that are added as they are save work if they do.

    A variable that no synapse feeds, such as an adaptation, keeps a step of its own, which suits its own size.
    """
    unfed = set()
    for variable in step.variables:
        yield variable.name, variable.next
        limit = step.defined.get(variable.next)
        total = step.defined.get(limit.operand) if isinstance(limit, Limit) else None
        if not (isinstance(total, Sum) and total.synapses):
            unfed |= {variable.name, variable.next}
    for operation in step.operations:
        if isinstance(operation, Select | Extreme | Limit):
            yield from ((operation.name, operand) for operand in operation.operands)
        elif isinstance(operation, Sum):
            added = (term.operand for term in operation.terms if (abs(term.factor) == 1).all())
            yield from ((operation.name, operand) for operand in added if operand not in unfed)
