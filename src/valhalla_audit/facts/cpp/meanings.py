"""Lower the macros that templates describe to the statements that they stand for.

`CHECK(x)`, for example, may become `if (!x) { log; throw; }`.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from valhalla_audit.facts.cpp import ir
from valhalla_audit.templates.macros import Macro

ERROR_LEVEL = "error"


class Meanings:
    """The templates' `[[macro]]` tables, by name or pattern. Of several that match, the last wins."""

    def __init__(self, macros: Sequence[Macro]) -> None:
        self._exact = {name: (rank, macro) for rank, macro in enumerate(macros) for name in macro.names}
        self._patterns = [(name, *ranked) for name, ranked in self._exact.items() if not name.isidentifier()]
        self._known: dict[str, Macro | None] = {}

    def of(self, name: str) -> Macro | None:
        if name not in self._known:
            matches = [(rank, macro) for pattern, rank, macro in self._patterns if fnmatchcase(name, pattern)]
            matches += [self._exact[name]] if name in self._exact else []
            self._known[name] = max(matches, key=lambda match: match[0])[1] if matches else None
        return self._known[name]

    def statements(self, expression: ir.Expression) -> list[ir.Statement]:
        """An expression statement, or what it means when it is the use of a described macro."""
        head, streamed = expression, []
        while isinstance(head, ir.Binary) and head.op == "<<":
            streamed.append(head.right)
            head = head.left
        head, given = (head.callee, head.arguments) if isinstance(head, ir.Call) else (head, ())
        if isinstance(head, ir.Name) and not head.local and (macro := self.of(head.text)) and macro.means != "opaque":
            return self._described(macro, head, given, tuple(reversed(streamed)))
        return [ir.Evaluate(expression.line, expression)]

    def _described(
        self, macro: Macro, name: ir.Name, given: tuple[ir.Expression, ...], streamed: tuple[ir.Expression, ...]
    ) -> list[ir.Statement]:
        line = name.line
        special = macro.level_argument if macro.means == "logs" else macro.argument
        subject = given[special] if special is not None and special < len(given) else None
        others = tuple(each for each in given if each is not subject) + streamed
        if macro.means == "defers":
            return [ir.Defer(line, subject or given[-1], name.text)] if given else []
        if macro.means == "leaves":
            computed: list[ir.Statement] = [ir.Evaluate(line, each) for each in given]
            return [*computed, ir.Return(line, ir.Unevaluated(line, name.text), name.text)]
        if macro.means == "logs":
            level = subject.last if isinstance(subject, ir.Name) else macro.level
            logged: list[ir.Statement] = [ir.Log(line, name.text, level, others)]
            return logged + [ir.Throw(line, None, macro.exception, name.text)] * (level in macro.throws_at)
        then: list[ir.Statement] = [ir.Log(line, name.text, macro.level or ERROR_LEVEL, others)]
        if macro.means == "guards":
            then = [statement for each in others for statement in self._guarded(each)]
        elif macro.means == "returns":
            then.append(ir.Return(line, ir.Unevaluated(line, name.text), name.text))
        elif macro.means == "throws":
            then.append(ir.Throw(line, None, macro.exception, name.text))
        if subject is None:
            return then
        return [ir.If(line, _test(subject, macro.when), ir.Block(line, then, line), None, name.text)]

    def _guarded(self, argument: ir.Expression) -> list[ir.Statement]:
        return argument.body.statements if isinstance(argument, ir.Inline) else self.statements(argument)


def _test(subject: ir.Expression, when: str) -> ir.Expression:
    line = subject.line
    if when == "null":
        return ir.Binary(line, "==", subject, ir.Constant(line, "null", "nullptr"))
    if when == "nonzero":
        return ir.Binary(line, "!=", subject, ir.Constant(line, "number", "0"))
    return ir.Unary(line, "!", subject) if when == "false" else subject
