"""Recognise Python that is compiled for a device, as under `@triton.jit`, and wrappers that change no call."""

from __future__ import annotations

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import head
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import Activation, Arguments, Foreign, Instance, Values, one


class Devices(Part):
    def _set_up(self) -> None:
        self._backends = {name: each.backend for each in self.world.rules.kernel for name in each.decorator}
        self._words = {name.rpartition(".")[2] for name in self._backends}
        self._wrappers = {*self._backends, *self.world.rules.wrappers}

    def are_mentioned(self) -> bool:
        """Whether any module spells a kernel decorator. If not, the tree has no Python kernels."""
        return any(
            self.world.imports.mentioning(name.partition(".")[0], name.rpartition(".")[2]) for name in self._backends
        )

    def backend(self, code: Code) -> str:
        """The label of the back end that a function is compiled for; empty for ordinary Python."""
        decorators = code.decorators if code.is_function else ()
        return self._backend(code) if decorators and any(head(each)[0] in self._words for each in decorators) else ""

    @memoised("fact", "")
    def _backend(self, code: Code) -> str:
        env = Activation.of(code).closure
        assert env
        callees = (each.function if isinstance(each, py.Call) else each for each in code.decorators)
        names = (value.name for each in callees for value in self.value(each, env) if isinstance(value, Foreign))
        return next(filter(None, map(self._backends.get, names)), "")

    def is_wrapper(self, callee: Foreign) -> bool:
        return callee.name in self._wrappers

    def wrapped(self, wrapper: Foreign, arguments: Arguments) -> Values:
        """The code that a wrapper is given. Given only options, it is still the wrapper."""
        given = arguments.at(0)
        has_code = any(isinstance(each, Instance) or each.spelling() for each in given)
        return given if has_code else one(wrapper)
