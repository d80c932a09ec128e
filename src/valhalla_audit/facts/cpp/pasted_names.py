"""Declarations whose names a macro of the same file pastes together, as in `PREFIX(model) *PREFIX(train)(...)`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import structs

from valhalla_audit.facts.cpp.schema import CppFacts, Function, Variable
from valhalla_audit.syntax.directives import Define

_PASTE = re.compile(r"\w+(?:\s*##\s*\w+)+")
_MAX_NAMES = 8  # of one declaration


class PastedNames:
    """Makes each use of such a macro one word for the parser, and afterwards restores the names that it gives."""

    def __init__(self, defines: Sequence[Define]) -> None:
        self._defines: dict[str, list[Define]] = defaultdict(list)
        for each in defines:
            if len(each.parameters or ()) == 1 and "##" in each.body and _PASTE.fullmatch(each.body):
                self._defines[each.name].append(each)
        self._either = "|".join(map(re.escape, self._defines))

    def joined(self, code: bytes) -> bytes:
        """The code with each `PREFIX(name)` written as the one word `PREFIX$name$`. No offset moves."""
        return re.sub(rf"\b({self._either})\((\w+)\)".encode(), rb"\1$\2$", code) if self._defines else code

    def restore(self, facts: CppFacts) -> None:
        if not self._defines:
            return
        functions = [*facts.functions, *(twin for each in facts.functions for twin in self._twins(each))]
        facts.functions[:] = functions
        for fact in facts.declared():
            fact.name, fact.scope = self._written(fact.name), tuple(map(self._written, fact.scope))
            if isinstance(fact, Function):
                fact.returns, fact.parameters = self._written(fact.returns), self._written(fact.parameters)
            elif isinstance(fact, Variable):
                fact.type = self._written(fact.type)

    def _twins(self, function: Function) -> Iterator[Function]:
        """Copies of a function, named by the macro's other definitions: the file is compiled once for each."""
        names = dict.fromkeys(self._written(function.name, number) for number in range(_MAX_NAMES))
        return (structs.replace(function, name=name) for name in list(names)[1:])

    def _written(self, text: str, number: int = 0) -> str:
        def pasted(use: re.Match[str]) -> str:
            defines = self._defines[use[1]]
            define = defines[min(number, len(defines) - 1)]
            pieces = (each.strip() for each in define.body.split("##"))
            return "".join(use[2] if (each,) == tuple(define.parameters or ()) else each for each in pieces)

        return re.sub(rf"\b({self._either})\$(\w+)\$", pasted, text) if "$" in text else text
