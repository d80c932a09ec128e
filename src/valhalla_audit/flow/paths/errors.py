"""Calls of helpers that ask whether an error is set, as one around `PyErr_Occurred` does.

Code may learn from such a helper, and not from a call's result, that the call has failed.
"""

from __future__ import annotations

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import Execution
from valhalla_audit.flow.paths.exploration import Exploration, PathQuery
from valhalla_audit.flow.paths.state import S, State
from valhalla_audit.flow.paths.values import RAISED, RESULT, UNKNOWN_STATUS, ZERO, Known, Value, is_exact
from valhalla_audit.link.cpp.words import any_of, spells


class _Query(PathQuery[State], frozen=True, kw_only=True):
    def execution(
        self, exploration: Exploration[State], point: Point, state: State, script: list[int]
    ) -> Execution[State]:
        return Execution(exploration, point, state, script)


def asked_error(run: Execution[S], call: ir.Call) -> Known | None:
    """What an error-testing helper returns, on a path that knows whether one is set; None for any other call."""
    analysis, raised = run.analysis, run.state.cells.get((RAISED,))
    if raised is None or run.outside.is_listed(ir.called_name(call)):
        return None
    found = analysis.definitions(run.reading, call)
    if len(found) != 1 or not spells(analysis.cpp, found[0], any_of(*sorted(run.outside.error_tests))):
        return None
    results, usual = _results(analysis, found[0], raised), _results(analysis, found[0], ZERO)
    if not results:  # it throws, or ends the process
        raise PathEndError
    if len(usual) == 1 and isinstance(fine := next(iter(usual)), Known) and is_exact(fine):
        return fine if raised == ZERO else UNKNOWN_STATUS if fine in results else structs.replace(fine, equal=False)
    return None if raised == ZERO else UNKNOWN_STATUS


def _results(analysis: Analysis, function: Function, raised: Value) -> set[Value]:
    routine = analysis.routine(analysis.cpp.reading(function))
    paths = analysis.summary(routine, State({(RAISED,): raised}, "running"), _Query(depth=1))
    found = {each.state.cells.get((RESULT,)) for each in paths.outcomes if each.end == "return"}
    return found if paths.is_whole else found | {None}
