"""The values of a Python function. Calls are known by their names alone, so nothing outside the file is read."""

from collections.abc import Mapping, Sequence
from functools import partial

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import dotted, statements
from valhalla_audit.flow.values.graph import OPERATORS, DataNode, ValueTracer
from valhalla_audit.flow.values.vocabulary import Vocabulary, operands_of
from valhalla_audit.templates.numerics import NumericCall

_BUILT_IN = frozenset({"sum", "max", "min"})  # their second argument is no axis


def operator_objects(body: Sequence[py.Statement], vocabulary: Vocabulary) -> dict[str, py.Call]:
    """The variables and attributes that hold an operator, as after `self.sum = ReduceSum()`, with that call."""
    found: dict[str, py.Call] = {}
    for statement in statements(body):
        if isinstance(statement, py.Assign) and isinstance(call := statement.value, py.Call):
            while isinstance(call.function, py.Attribute) and isinstance(call.function.value, py.Call):
                call = call.function.value  # `ReduceSum().shard(...)`
            name = dotted(call.function).rpartition(".")[2]
            if name[:1].isupper() and vocabulary.call("python", name):
                found |= {dotted(target): call for target in statement.targets if dotted(target)}
    return found


class PythonValues(ValueTracer):
    """The data-flow graph of a Python function, built on construction.

    `modules` are the names that the file imports; `objects` are from `operator_objects`.
    """

    def __init__(
        self, function: py.Function, vocabulary: Vocabulary, modules: set[str], objects: Mapping[str, py.Call]
    ) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._modules = modules | {each.alias or each.name or each.module for each in imports(function.body)}
        self._objects = {**objects, **operator_objects(function.body, vocabulary)}
        self._line = 0
        self._block(function.body)

    def _block(self, body: Sequence[py.Statement]) -> None:
        for statement in body:
            self._line = getattr(statement, "line", self._line)
            self._statement(statement)

    def _statement(self, node: py.Statement) -> None:
        match node:
            case py.Assign() if node.value:
                value = self._value(node.value)
                for target in node.targets:
                    self._bind(target, value)
            case py.Augment():
                self._bind(node.target, self._value(py.Operation(node.operator, [node.target, node.value], node.line)))
            case py.Evaluate():
                self._value(node.value)
            case py.Leave():
                if node.value:
                    self._make("other", "return", node.line, [self._value(node.value)])
                self._has_left = node.how in ("return", "raise")
            case py.If():
                for branch in node.branches:
                    self._value(branch.test)
                arms = [*(branch.body for branch in node.branches), node.otherwise]
                self._branches([partial(self._block, arm) for arm in arms], self._line)
            case py.Loop():
                source = self._value(node.source)
                if node.target:
                    self._bind(node.target, self._make("other", "for", node.line, [source]))
                self._repeat((), partial(self._block, [*node.body, *node.otherwise]), node.line)
            case py.Try():
                arms = [[*node.body, *node.otherwise], *(handler.body for handler in node.handlers)]
                self._branches([partial(self._block, [*arm, *node.final]) for arm in arms], self._line)
            case py.With():
                self._block(node.body)

    def _bind(self, target: py.Expression, value: DataNode) -> None:
        if place := dotted(target):
            self._store(place, value)
            return
        for part in target.items if isinstance(target, py.Display) else [getattr(target, "value", None)]:
            if part:
                self._bind(part, self._make("other", "", self._line, [value]))

    def _value(self, node: py.Expression) -> DataNode:
        match node:
            case py.Constant(value=int() | float() as number):
                return self._constant(number, repr(number), self._line)
            case py.Name() | py.Attribute() if place := dotted(node):
                return self._held.get(place) or self._input(place, node.line)
            case py.Operation(operator="-", operands=[operand]):
                value = self._make("negate", "-", node.line, [self._value(operand)])
                value.number = None if (inner := value.operands[0].number) is None else -inner
                return value
            case py.Operation():
                operands = [self._value(each) for each in node.operands]
                operation = OPERATORS.get(node.operator, "other") if len(operands) == 2 else "other"
                return self._make(operation, node.operator, node.line, operands, _array_format(operands))
            case py.Conditional():
                self._value(node.test)
                return self._make("merge", "if", self._line, [self._value(node.then), self._value(node.otherwise)])
            case py.Call():
                return self._call(node)
            case py.Subscript() | py.Attribute() | py.Starred():
                return self._make("other", "", self._line, [self._value(node.value)])
            case py.Display():
                return self._make("other", "", node.line, [self._value(item) for item in node.items])
        return self._make("other", "", self._line)

    def _call(self, call: py.Call) -> DataNode:
        function = call.function
        built = function if isinstance(function, py.Call) else self._objects.get(dotted(function))
        function = built.function if built else function
        name = function.name if isinstance(function, py.Name | py.Attribute) else ""
        given = [each.value for each in call.arguments if not each.keyword]
        root = dotted(function).partition(".")[0]
        if not built and isinstance(function, py.Attribute) and root not in self._modules:
            given.insert(0, function.value)
        keywords = {each.keyword: each.value for each in (*(built.arguments if built else ()), *call.arguments)}
        values = [self._value(each) for each in given]
        others = [self._value(each.value) for each in call.arguments if each.keyword]
        known = self._vocabulary.call("python", name)
        is_own_method = not built and dotted(function) == f"self.{name}"
        if known is None or is_own_method or not values:
            return self._make("call", name, call.line, [*values, *others])
        operands = operands_of(known, values)
        value = self._make(known.means, name, call.line, operands, _array_format(operands))
        if known.means == "cast":
            named = [*given[1:], *(each.value for each in call.arguments if each.keyword)]
            value.format = known.to or next(filter(None, map(self._format, named)), "")
            value.rounding = known.rounding
        elif known.means in ("sum", "reduce"):
            if isinstance(function, py.Name) and name in _BUILT_IN - self._modules:
                value.operation = "select" if known.means == "reduce" else "sum"
            else:
                self._reduction(value, known, given, keywords, built)
        return value

    def _reduction(
        self,
        value: DataNode,
        known: NumericCall,
        given: list[py.Expression],
        keywords: Mapping[str, py.Expression],
        built: py.Call | None,
    ) -> None:
        settings = self._vocabulary.settings
        if "dtype" in keywords:
            value.format = self._format(keywords["dtype"])
        axis = next(
            (keywords[word] for word in settings.axis_keywords if word in keywords), next(iter(given[1:]), None)
        )
        unnamed = [*given[2:], *(each.value for each in (built.arguments if built else ()) if not each.keyword)]
        keeps = [*(keywords[word] for word in (*settings.keep_keywords, "*", "**") if word in keywords), *unnamed]
        number = self._value(axis).number if axis else None
        if isinstance(number, int) and all(isinstance(each, py.Constant) and not each.value for each in keeps):
            value.dropped_axis = number
        elif known.means == "reduce" and given[1:] and not built:
            value.operation = "select"  # `max(a, b)` of two arrays

    def _format(self, node: py.Expression) -> str:
        name = node.value if isinstance(node, py.Constant) else dotted(node).rpartition(".")[2]
        return self._vocabulary.formats.get(str(name), "")


def imports(body: Sequence[py.Statement]) -> list[py.Import]:
    return [each for each in statements(body) if isinstance(each, py.Import)]


def _array_format(operands: Sequence[DataNode]) -> str:
    """A Python number takes the format of the array that it meets."""
    formats = {each.format for each in operands if each.number is None or each.format}
    return formats.pop() if len(formats) == 1 else ""
