"""Flow rules: where a value comes from, within one function."""

from collections.abc import Iterator, Sequence

from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.values.cpp import CppValues, place_of
from valhalla_audit.flow.values.elements import Elements
from valhalla_audit.flow.values.formats import bits, is_integer
from valhalla_audit.flow.values.graph import UNCHANGING, DataNode
from valhalla_audit.flow.values.live import LiveCode
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.link.cpp.words import code_of
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Certainty
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.model.text import shortened
from valhalla_audit.templates.flow import FlowRule

_SHOWN = 80
_COUNTS = ("size", "length")  # of what is already in memory


def check(rule: FlowRule, inspection: Inspection) -> Outcome:
    if rule.hazard:
        survey = inspection.numerics
        sites = [site for site in survey.hazards.get(rule.hazard, ()) if inspection.covers(rule, site.path)]
        return survey.outcome(rule.hazard, sites)
    words = inspection.words(Patterns(rule.calls))
    outcome = Outcome(doubts=list(inspection.unread(rule, words)))
    vocabulary = Vocabulary(inspection.linker.plan.settings.numerics)
    for function in _functions(rule, inspection, words):
        reading = inspection.cpp.reading(function)
        values = CppValues(LiveCode(Elements(reading, vocabulary), vocabulary), vocabulary)
        _Judge(rule, function, values, outcome).run()
        if rule.operators and not reading.body.whole:
            message = "part of this function was not understood"
            name = inspection.cpp.symbol(function).name
            outcome.doubts.append(Site(path=function.path, line=function.line, message=message, function=name))
    return outcome


def _functions(rule: FlowRule, inspection: Inspection, words: Sequence[str]) -> Iterator[Function]:
    if rule.calls:
        yield from inspection.mentioning(rule, words)
        return
    pieces = [max(name.lower().split("*"), key=len).encode() for name in rule.names]
    for path in inspection.index.listed("cpp"):
        if inspection.covers(rule, path):
            for function in inspection.cpp.catalogue.definitions(path):
                text = code_of(inspection.cpp, function).lower()
                if any(piece in text for piece in pieces):
                    yield function


class _Judge:
    """Tries a rule on one function."""

    def __init__(self, rule: FlowRule, function: Function, values: CppValues, outcome: Outcome) -> None:
        self._rule = rule
        self._function = function
        self._values = values
        self._outcome = outcome
        self._reading = values.elements.reading
        self._calls, self._needs, self._forbids = map(Patterns, (rule.calls, rule.needs, rule.forbids))
        self._names = Patterns(rule.names, any_case=True)
        checked_by = Patterns(rule.checked_by)
        self._checks = [
            node
            for node in (self._reading.nodes if rule.checked_by else ())
            if isinstance(node, ir.Call) and self._is_call_of(node, checked_by)
        ]

    def run(self) -> None:
        for node, value in self._values.of.items():
            if isinstance(node, ir.Call) and self._is_call_of(node, self._calls):
                self._call(value, node)
        for value, node in self._values.nodes.items():
            if isinstance(node, ir.Binary | ir.Assign) and value.name in self._rule.operators:
                self._operator(value, node)

    def _is_call_of(self, call: ir.Call, patterns: Patterns) -> bool:
        return patterns.may_match(ir.called_name(call)) and patterns.matches(self._reading.select(call).name)

    def _is_made_by(self, value: DataNode, patterns: Patterns) -> bool:
        node = self._values.nodes.get(value)
        return isinstance(node, ir.Call) and self._is_call_of(node, patterns)

    def _site(
        self, node: ir.Expression, message: str, confidence: Certainty = "high", steps: Sequence[Step] = ()
    ) -> Site:
        return Site(
            path=self._function.path,
            line=node.line,
            message=message,
            function=self._reading.cpp.symbol(self._function).name,
            subject=_shown(node),
            steps=tuple(steps),
            condition=self._reading.condition(node),
            confidence=confidence,
        )

    def _check_of(self, node: ir.Expression, operands: Sequence[ir.Expression]) -> str:
        """The name of a check that takes all the operands, by this line; empty when there is none."""
        wanted = {spell(ir.bare(operand)) for operand in operands}
        for call in self._checks if wanted else ():
            if call.line <= node.line and wanted <= {spell(ir.bare(argument)) for argument in call.arguments}:
                return ir.called_name(call)
        return ""

    def _call(self, value: DataNode, call: ir.Call) -> None:
        rule, outcome = self._rule, self._outcome
        if rule.argument >= len(call.arguments):
            return
        argument = call.arguments[rule.argument]
        given = self._values.of.get(argument)
        what = f"argument {rule.argument} of {value.name}, {_shown(argument)},"
        if given is None:
            outcome.doubts.append(self._site(call, f"{what} is not followed"))
        elif checked := self._check_of(call, [argument]):
            outcome.kept.append(self._site(call, f"{what} is checked by {checked}"))
        elif forbidden := next((each for each in given.sources(self._is_open) if self._is_forbidden(each)), None):
            step = Step(self._function.path, forbidden.line, f"{forbidden.name} gives the value")
            outcome.violations.append(self._site(call, f"{what} comes from {forbidden.name}", steps=[step]))
        elif (rule.needs or not rule.forbids) and (lacking := self._lacking(given)):
            message = f"{what} passes through none of {', '.join((*rule.needs, *rule.checked_by))}"
            steps = [Step(self._function.path, each.line, f"it may come from {each.name}") for each in lacking[:3]]
            if rule.needs and all(each.operation == "input" for each in lacking):
                outcome.doubts.append(self._site(call, f"{message} in this function; its callers are not read"))
            else:
                outcome.violations.append(self._site(call, message, steps=steps))
        else:
            outcome.kept.append(self._site(call, f"{what} keeps to the rule"))

    def _is_open(self, value: DataNode) -> bool:
        return not self._is_made_by(value, self._needs)

    def _is_forbidden(self, value: DataNode) -> bool:
        return self._is_made_by(value, self._forbids)

    def _lacking(self, given: DataNode) -> list[DataNode]:
        """What the argument may be, other than a constant or the result of a call that the rule needs."""
        options = given.sources(lambda each: each.operation in UNCHANGING or each.operation == "select")
        ends = (each for each in options if each.operation not in UNCHANGING and each.operation != "select")
        return [each for each in ends if each.number is None and each.operation != "constant" and self._is_open(each)]

    def _operator(self, value: DataNode, node: ir.Binary | ir.Assign) -> None:
        sides = [node.left, node.right] if isinstance(node, ir.Binary) else [node.target, node.value]
        results = [value, *(user for user in value.users if user.operation == "cast")]
        names = [*map(place_of, map(ir.bare, sides)), *(each.variable for each in results)]
        varying = [side for side, operand in zip(sides, value.operands, strict=True) if not _is_fixed(operand)]
        is_named = any(self._names.matches(name) for name in names if name)
        if not is_named or not varying or not is_integer(value.format or _known_format(value)):
            return
        narrow = next((each for each in results if 0 < bits(each.format) < bits(value.format)), None)
        if checked := self._check_of(node, varying):
            self._outcome.kept.append(self._site(node, f"{_shown(node)} is checked by {checked}"))
        elif narrow:
            message = f"{_shown(node)} is not checked for overflow, and is then cut to {bits(narrow.format)} bits"
            self._outcome.violations.append(self._site(node, message))
        elif all(map(_is_count, value.operands)) or (len(varying) == 1 and value.name in "+-"):
            self._outcome.kept.append(self._site(node, f"{_shown(node)} only scales or steps a size"))
        else:
            confidence: Certainty = "medium" if value.name == "*" or 0 < bits(value.format) < 64 else "low"
            self._outcome.violations.append(self._site(node, f"{_shown(node)} is not checked for overflow", confidence))


def _is_fixed(value: DataNode) -> bool:
    return all(each.number is not None or each.operation == "constant" for each in value.origins()) and (
        value.operation != "carried"
    )


def _is_count(value: DataNode) -> bool:
    return all(_is_fixed(each) or (each.operation == "call" and each.name in _COUNTS) for each in value.origins())


def _known_format(value: DataNode) -> str:
    return next((each.format for each in value.operands if each.format), "")


def _shown(node: ir.Expression) -> str:
    return shortened(spell(node), _SHOWN)
