"""Lambdas that can reach the block: scope guards, local helpers, and callbacks that are handed to other code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.ownership.state import LIVE, BlockState
from valhalla_audit.flow.ownership.summaries import MAX_CALL_DEPTH, Argument
from valhalla_audit.flow.paths.evaluation import PathEndError, ThrownError
from valhalla_audit.flow.paths.routines import lambda_of, words_of
from valhalla_audit.flow.paths.values import Address, Held, Value

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution
    from valhalla_audit.flow.paths.exploration import PathEnd


def is_guard_type(run: BlockExecution, local: ir.Declare) -> bool:
    """Whether a local that is built from a lambda is an object that will run it, and not just a name for it."""
    return type_name(local.type).last.name not in ("auto", "function") and run.reading.type(local.type).cls is not None


def guard_action(run: BlockExecution, local: ir.Declare) -> ir.Lambda | None:
    """The lambda of `Guard g(lambda)`, `auto g = on_exit(lambda)` or `shared_ptr<void> g(nullptr, lambda)`."""
    given = local.arguments or ((local.value,) if local.value else ())
    if len(given) == 1 and isinstance(given[0], ir.Call | ir.Braces) and not lambda_of(given[0]):
        given = given[0].arguments if isinstance(given[0], ir.Call) else given[0].items
    action = lambda_of(given[-1]) if given else None
    if action is None:
        return None
    is_bare_deleter = len(given) == 2 and isinstance(given[0], ir.Constant)
    return action if is_bare_deleter or (len(given) == 1 and not action.parameters) else None


def run_guard(run: BlockExecution, action: ir.Lambda | None) -> None:
    """Run a scope guard's lambda, as its scope ends."""
    if action and run.concerns(words_of(action)):
        try:
            run_inline(run, action, ())
        except ThrownError:
            raise PathEndError from None


def run_inline(run: BlockExecution, action: ir.Lambda, arguments: Sequence[Argument]) -> Value:
    """Call a lambda of the function that is being explored."""
    outcomes = _outcomes(run, action, arguments)
    if outcomes is None:
        run.doubt(action.line, "the lambda here has too many paths to follow")
        return None
    if not outcomes:
        raise PathEndError
    outcome = outcomes[run.choose(len(outcomes))]
    run.state = outcome.state.fork()
    if outcome.end == "settled":
        raise PathEndError
    if outcome.end == "throw":
        raise ThrownError
    run.temporaries.append(action)
    return run.state.read((action,))


def hand_over(run: BlockExecution, action: ir.Lambda, with_block: bool = False) -> None:
    """Other code gets a lambda, and may call it at any time; `with_block`, on something that holds the pointer."""
    before = run.state
    if before.phase != LIVE or not (with_block or run.concerns(words_of(action))):
        return
    given = [Argument(action, run.temporary(each, Held.BUNDLE), Held.BUNDLE) for each in action.parameters]
    outcomes = _outcomes(run, action, given if with_block else ())
    states = [outcome.state for outcome in outcomes or ()]
    if released := next((state for state in states if state.phase != LIVE), None):
        before.release = released.release
        run.keep(action.line, "a lambda")
    held = set(before.holders())
    if outcomes is None or any(s.doubt != before.doubt or not held.issuperset(s.holders()) for s in states):
        run.doubt(action.line, "the lambda here may keep it")
    before.lent = max((state.lent for state in states), key=len, default=before.lent)


def _outcomes(
    run: BlockExecution, action: ir.Lambda, arguments: Sequence[Argument]
) -> list[PathEnd[BlockState]] | None:
    if run.query.depth >= MAX_CALL_DEPTH:
        return None
    start = run.state.fork()
    for parameter, argument in zip(action.parameters, arguments, strict=False):
        start.write((parameter,), Address(argument.at) if type_name(parameter.type).reference else argument.value)
    query = structs.replace(run.query, origins=(), origin=None, depth=run.query.depth + 1, inline=True)
    return run.analysis.explore(run.analysis.routine(run.reading, action), start, query).all
