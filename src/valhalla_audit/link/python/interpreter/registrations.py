"""Registries kept in Python: find the calls and decorators by which the top-level code of modules fills them.

@MODELS.register("resnet")
class ResNet: ...
"""

from __future__ import annotations

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import CALLS
from valhalla_audit.facts.python.walk import dotted, expressions
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.scopes import HeapWrite
from valhalla_audit.link.python.values import Activation, Env, Instance, passing


class Registrations(Part):
    def of(
        self, code: Code, writes: list[HeapWrite], registry: Instance | None = None, key: str = ""
    ) -> list[Activation]:
        """The activations in which module-level code calls a function that stores its arguments.

        For a method, `registry` is the global instance that it stores them in. With a `key`, calls that spell another
        key are passed over.
        """
        if not any(_stores_parameter(write, code) for write in writes) or (registry and not registry.home):
            return []
        outermost = code
        while outermost.in_function and outermost.parent:
            outermost = outermost.parent
        uses = self._uses(registry.home[1] if registry and registry.home else "", outermost.short_name)
        runs = [run for use, env in uses if _may_register(use, key) for run in self._runs(use, env) if run.code is code]
        if registry is None:
            return runs
        return [
            run
            for run in runs
            if any(isinstance(each, Instance) and each.home == registry.home for each in run.receivers())
        ]

    @memoised("fact", ())
    def _uses(self, receiver: str, function: str) -> list[tuple[py.Expression, Env]]:
        """The calls and decorators at the top of modules that are spelt `receiver.function`."""
        ending = f".{receiver}.{function}" if receiver else f".{function}"
        return [
            (use, Env(Activation(source.top), point))
            for source in self.world.imports.marked(CALLS + function)
            if receiver.encode() in source.text
            for point in source.top.scope.points
            for use in (expressions(point.statement) if point.statement else ())
            if f".{dotted(use.function if isinstance(use, py.Call) else use)}".endswith(ending)
        ]

    @memoised("fact", ())
    def _runs(self, use: py.Expression, env: Env) -> list[Activation]:
        calls, statement = self.world.calls, env.point.statement
        found: list[Activation] = []
        if isinstance(use, py.Call):
            found += calls.activations(self.value(use.function, env), self.world.evaluation.arguments(use, env))
        if isinstance(statement, py.FunctionDef | py.ClassDef) and use in statement.decorators:
            given = calls.given_to(use, env.code.child(statement, env.point), env)
            found += calls.activations(self.value(use, env), passing(given))
        return found


def _stores_parameter(write: HeapWrite, code: Code) -> bool:
    statement = write.point.statement
    value = statement.value if isinstance(statement, py.Assign) else write.value
    parts = value.items if isinstance(value, py.Display) else [value]
    return any(isinstance(part, py.Name) and part.name in code.positions for part in parts)


def _may_register(use: py.Expression, key: str) -> bool:
    match use:
        case py.Call(arguments=[py.Argument(py.Constant(str(spelt))), *_]) if key:
            return spelt.lower() == key.lower()
    return True
