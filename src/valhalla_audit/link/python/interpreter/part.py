"""What the parts of the interpreter have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from valhalla_audit.facts.python.schema import Expression
    from valhalla_audit.link.python.interpreter.core import Interpreter
    from valhalla_audit.link.python.values import Env, Values

GLANCED_CALLS = 1  # nested calls that are followed for a value where a vague one will do


class Part:
    """The base of the interpreter's parts. Each reaches the others through `world`, and all share one memo."""

    def __init__(self, world: Interpreter) -> None:
        self.world = world
        self.memo = world.memo
        self._set_up()

    def _set_up(self) -> None:
        """Make a part's own fields. The other parts may not exist yet."""

    def value(self, expression: Expression, env: Env) -> Values:
        return self.world.evaluation.of(expression, env)
