"""Runs a module down the other side of each branch that the data decides, since some input may take it there."""

from collections.abc import Callable

from ntc.errors import NtcError
from ntc.frontend.capture.blame import ModuleFailure
from ntc.frontend.capture.network import Network, Request, Way, with_turned
from ntc.frontend.capture.values import Site

RUNS_MAX = 32


def require_one_network(request: Request, way: Way, branches: list[Site], is_same: Callable[[Network], bool]) -> None:
    """Each set of branches is turned. A side on which the module raises, as in an `assert`, gives no network."""
    pending, tried = [frozenset([site]) for site in branches], set[frozenset[Site]]()
    while pending:
        if (turned := pending.pop(0)) in tried:
            continue
        tried.add(turned)
        try:
            network = with_turned(request, way, turned)
            same = len(tried) <= RUNS_MAX and is_same(network)
        except ModuleFailure as failure:
            if failure.is_deliberate:
                continue
            same = False
        except NtcError:
            same = False
        if not same:
            site = min(turned, key=lambda site: site.line)
            raise NtcError(
                f"{site.modules[-1]} reads a number from the data and branches on it, at {site.line}. ntc would freeze "
                "one branch; write it with torch.where, or decide it outside the module"
            )
        pending += [turned | {site} for site in network.branches]
