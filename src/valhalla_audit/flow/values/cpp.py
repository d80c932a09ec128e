"""The values of a C++ function, in one instantiation."""

from collections.abc import Iterator
from functools import partial

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.values.formats import BITS, common_format
from valhalla_audit.flow.values.graph import OPERATORS, DataNode, Operation, ValueTracer
from valhalla_audit.flow.values.live import LiveCode
from valhalla_audit.flow.values.vocabulary import Vocabulary, operands_of
from valhalla_audit.link.cpp.constants import combine, constant
from valhalla_audit.link.cpp.writes import writes_in
from valhalla_audit.templates.numerics import NumericCall

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


class CppValues(ValueTracer):
    """The data-flow graph of a C++ body, built on construction.

    `of` gives the value of each expression that was followed, and `nodes` the expression that made each value.
    """

    def __init__(self, live: LiveCode, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.elements = live.elements
        self.nodes: dict[DataNode, ir.Expression] = {}
        self.of: dict[ir.Expression, DataNode] = {}
        self._live = live.nodes
        self._reading = live.elements.reading
        self._vocabulary = vocabulary
        self._changing: set[str] = set()  # what the innermost loop writes
        self._moving: set[str] = set()  # the indices and pointers among those, and what it declares
        self._statement(self._reading.body.block)

    # Statements

    def _statement(self, node: ir.Statement | None) -> None:
        if node not in self._live:
            return
        self._certain = self._live[node]
        match node:
            case ir.Block():
                self._sequence(node.statements)
            case ir.Configured():
                self._branches([partial(self._sequence, node.statements), tuple], node.line)
            case ir.Declare():
                self._declare(node)
            case ir.Evaluate():
                self._value(node.expression, is_statement=True)
            case ir.If():
                self._if(node)
            case ir.Loop() | ir.ForEach():
                self._loop(node)
            case ir.Switch():
                self._switch(node)
            case ir.Try():
                bodies = [node.body, *(handler.body for handler in node.handlers)]
                self._branches([partial(self._statement, body) for body in bodies], node.line)
            case ir.Return() | ir.Throw():
                if node.value:
                    self._make("other", "return", node.line, [self._value(node.value)])
                self._has_left = True
            case ir.Initialise():
                for argument in node.arguments:
                    self._value(argument)

    def _sequence(self, statements: list[ir.Statement]) -> None:
        for statement in statements:
            self._has_left = self._has_left and not isinstance(statement, ir.Label | ir.Case)
            if not self._has_left:
                self._statement(statement)

    def _if(self, node: ir.If) -> None:
        if node.test in self._live:
            self._value(node.test)
            self._branches([partial(self._statement, arm) for arm in (node.then, node.otherwise)], node.line)
        else:
            self._statement(node.then if node.then in self._live else node.otherwise)

    def _switch(self, node: ir.Switch) -> None:
        self._value(node.value)
        cases: list[list[ir.Statement]] = [[]]
        for statement in node.body.statements:
            if isinstance(statement, ir.Case):
                cases.append([])
            cases[-1].append(statement)
        self._branches([partial(self._sequence, statements) for statements in cases], node.line)

    def _loop(self, node: ir.Loop | ir.ForEach) -> None:
        def run() -> None:
            if isinstance(node, ir.ForEach):
                self._store(node.variable.name, self._make("copy", ":", node.line, [self._value(node.range)]))
            elif node.test:
                self._value(node.test)
            self._statement(node.body)

        outer = self._changing, self._moving
        writes = [each for each in writes_in(self._reading, node) if not each.is_to_field]
        made = [each for each in writes if each.kind in ("assign", "update")]
        self._changing = {place_of(each.variable) for each in made} | set(map(place_of, self._destinations(node)))
        declared = {each.name for each in ir.walk(node) if isinstance(each, ir.Declare)}
        moved = (each for each in writes if not each.steps and each.kind not in ("initialise", "presume"))
        self._moving = declared | {place_of(each.variable) for each in moved}
        self._repeat(sorted(self._changing - declared - {""}), run, node.line)
        self._changing, self._moving = outer

    def _destinations(self, loop: ir.Node) -> Iterator[ir.Expression]:
        """What the calls that a template describes write their results to."""
        for node in ir.walk(loop):
            if isinstance(node, ir.Evaluate) and isinstance(call := node.expression, ir.Call):
                known = self._vocabulary.call("cpp", ir.called_name(call), True)
                if known and known.destination is not None:
                    yield from (ir.Unary(call.line, "*", each) for each in call.arguments[known.destination :][:1])

    def _declare(self, node: ir.Declare) -> None:
        given = [self._value(each) for each in ([node.value] if node.value else node.arguments or ())]
        if len(given) == 1:
            self._store(node.name, self._converted(given[0], node))
        else:
            self._store(node.name, self._make("other", node.name, node.line, given, self.elements.of(node)))

    # Expressions

    def _value(self, node: ir.Expression, is_statement: bool = False) -> DataNode:
        value = self._call(node, is_statement) if isinstance(node, ir.Call) else self._expression(node)
        self.nodes.setdefault(value, node)
        self.of[node] = value
        return value

    def _expression(self, node: ir.Expression) -> DataNode:
        match node:
            case ir.Constant(kind="number") if isinstance(number := constant(self._reading, node), int | float):
                return self._constant(number, node.value, node.line, self.elements.of(node))
            case ir.Unevaluated():
                return self._make("constant", node.spelled, node.line, (), "int64")
            case ir.Name() | ir.Member() | ir.Index() | ir.Unary(op="*" | "&") if place_of(node):
                return self._read(node)
            case ir.Index(base=inner) | ir.Unary(op="*" | "&" | "+", operand=inner):
                return self._value(inner)
            case ir.Unary(op="-"):
                return self._arithmetic("negate", "-", node.line, [self._value(node.operand)])
            case ir.Unary(op="++" | "--") if place := place_of(node):
                self._store(place, self._make("other", node.op, node.line, [self._read(node.operand)]))
                return self._held[place]
            case ir.Binary():
                operands = [self._value(node.left), self._value(node.right)]
                left = self._reading.type_of(node.left) if node.op in "+-" else None
                if left and left.pointers:
                    return operands[0]
                return self._arithmetic(OPERATORS.get(node.op, "other"), node.op, node.line, operands)
            case ir.Assign():
                return self._assign(node)
            case ir.Conditional():
                if node.test not in self._live:
                    return self._value(node.then if node.then in self._live else node.otherwise)
                self._value(node.test)
                arms = [self._value(node.then), self._value(node.otherwise)]
                return self._make("select", "?:", node.line, arms, common_format([arm.format for arm in arms]))
            case ir.Cast():
                return self._cast(node.type, node.operand, node.line)
            case ir.Braces(items=(only,)) if node.type:
                return self._cast(node.type, only, node.line)
            case ir.Lambda() | ir.Inline():
                self._branches([partial(self._statement, node.body), tuple], node.line)
                return self._make("other", "", node.line)
        parts = [self._value(part) for part in ir.children(node) if isinstance(part, ir.Expression)]
        return self._make("other", "", node.line, parts)

    def _read(self, node: ir.Expression) -> DataNode:
        place = place_of(node)
        if isinstance(node, ir.Index):
            self._value(node.index)
        value = self._held.get(place) or self._inputs.get(place)
        if value is None and isinstance(node, ir.Name) and not node.local:
            number = constant(self._reading, node)
            if isinstance(number, int | float):
                return self._constant(number, node.last, node.line, self.elements.of(node))
        value = value or self._input(place, node.line)
        format = self.elements.of(node)
        if value.operation in ("input", "merge", "carried", "call") and not value.format:
            value.format = format
        # The same storage may be seen as several types.
        return value if value.format == format or not format else self._make("copy", place, node.line, [value], format)

    def _arithmetic(self, operation: Operation, name: str, line: int, operands: list[DataNode]) -> DataNode:
        value = self._make(operation, name, line, operands, common_format([each.format for each in operands]))
        numbers = [each.number for each in operands if each.number is not None]
        if len(numbers) == len(operands) == 1 and operation == "negate":
            value.number = -numbers[0]
        elif len(numbers) == len(operands) == 2 and operation in (*_SIGNS, "other"):
            folded = combine(_SIGNS.get(operation, name), numbers[0], numbers[1])
            value.number = None if isinstance(folded, str) else folded
        return value

    def _cast(self, spelled: str, operand: ir.Expression, line: int) -> DataNode:
        value, to = self._value(operand), type_name(spelled)
        if to.pointers or to.reference or to.last.arguments:
            return self._make("copy", spelled, line, [value], self.elements.named(spelled))
        return self._make("cast", spelled, line, [value], self.elements.named(spelled))

    def _converted(self, value: DataNode, target: ir.Expression | ir.Declare) -> DataNode:
        """What a variable holds once a value is stored in it."""
        format = self.elements.of(target)
        if not format or not value.format or format == value.format:
            return value
        of = self._reading.type_of(target)
        is_view = of is not None and bool(of.pointers or of.arguments)
        return self._make("copy" if is_view else "cast", "=", target.line, [value], format)

    def _assign(self, node: ir.Assign) -> DataNode:
        value, place = self._value(node.value), place_of(node.target)
        target = self._reading.type_of(node.target)
        if node.op != "=" and target and target.pointers:
            return value
        if node.op != "=":
            operands = [self._value(node.target), value]
            value = self._arithmetic(OPERATORS.get(node.op[:-1], "other"), node.op[:-1], node.line, operands)
            self.nodes[value] = node
        sum_of = self.nodes.get(value.operands[0] if value.operation == "cast" else value)
        stored = self._converted(value, node.target)
        parts = [node.target] if node.op == "+=" else []
        if isinstance(sum_of, ir.Binary) and sum_of.op == "+":
            parts = [ir.bare(sum_of.left), ir.bare(sum_of.right)]
        if self._accumulates(node.target, parts):
            stored.accumulates, stored.format = True, self.elements.of(node.target)
        if place:
            value.variable = value.variable or place
            self._store(place, stored)
        return stored

    def _accumulates(self, target: ir.Expression, addends: list[ir.Expression]) -> bool:
        """Whether each round of the innermost loop adds to the very same storage that the last round wrote."""
        place = place_of(target)
        if not addends or place not in self._changing or spell(target) not in map(spell, addends):
            return False
        if any(isinstance(each, ir.Call) for each in ir.walk(target)):
            return False
        names = {each.text for each in ir.walk(target) if isinstance(each, ir.Name)}
        is_plain = isinstance(target, ir.Name | ir.Member) and not any(map(_is_element, ir.walk(target)))
        held = self._held.get(place)
        kept = held.sources(lambda each: each.operation == "merge" or each.accumulates) if held else ()
        is_kept = any(each.operation == "carried" and each.name == place for each in kept)
        return is_kept and self._moving.isdisjoint(names - {place} if is_plain else names)

    # Calls

    def _call(self, call: ir.Call, is_statement: bool) -> DataNode:
        name, callee = ir.called_name(call), call.callee
        known = self._vocabulary.call("cpp", name, is_statement)
        if known and (known.means == "load") == isinstance(callee, ir.Member):
            return self._known_call(call, known)
        if isinstance(callee, ir.Name) and len(call.arguments) == 1 and self.elements.named(callee.spelled):
            return self._cast(callee.spelled, call.arguments[0], call.line)
        arguments = [argument for argument in call.arguments if argument in self._live]
        given = [self._value(argument) for argument in arguments]
        receiver = [self._value(callee.base)] if isinstance(callee, ir.Member) else []
        value = self._make("call", name, call.line, [*given, *receiver], "" if is_statement else self.elements.of(call))
        for argument, held in zip(arguments, given, strict=True):
            if place_of(argument) and self._may_change(call, argument, held):
                self._held[place_of(argument)] = self._make("call", name, call.line, [held])
                self.nodes[self._held[place_of(argument)]] = call
        return value

    def _may_change(self, call: ir.Call, argument: ir.Expression, held: DataNode) -> bool:
        """Whether a call that is not described may write its argument. A number may go by reference, to be filled."""
        if held.number is None or isinstance(argument, ir.Unary):
            return self.elements.is_array(argument)
        return any(each.local for each in writes_in(self._reading, call, lambda variable: variable is argument))

    def _known_call(self, call: ir.Call, known: NumericCall) -> DataNode:
        name, explicit = ir.called_name(call), self.elements.explicit(call)
        if known.means == "load":
            assert isinstance(call.callee, ir.Member)
            held = self._held.get(place_of(call))
            return self._make(
                "copy" if held else "load", name, call.line, [held] if held else [], self.elements.of(call)
            )
        chosen = operands_of(known, call.arguments)
        target = None if known.destination is None else next(iter(call.arguments[known.destination :]), None)
        operands = [self._value(argument) for argument in chosen]
        value = self._arithmetic(known.means, name, call.line, operands)
        stated = [self.elements.named(each) for each in explicit[:2]]
        value.format = known.to or (target and self.elements.of(target)) or next(iter(stated), "") or value.format
        if known.destination is not None and target and not self.elements.of(target) and not any(stated[:1]):
            value.format = known.to or ("" if known.means in ("cast", "sum", "atomic-add") else value.format)
        if known.means == "cast":
            value.rounding = known.rounding or self.elements.rounding(call)
            if not operands and stated[1:] and stated[1] in BITS:
                value.operands = (self._make("input", "", call.line, (), stated[1]),)
        if target and (place := place_of(target)):
            value.accumulates = known.means == "add" and self._accumulates(target, chosen)
            self._store(place, value)
        return value


def place_of(node: ir.Expression) -> str:
    """The variable or field that an expression is, is part of, or points into; empty when there is none."""
    match node:
        case ir.Name():
            return node.text
        case ir.Member(base=ir.Name(text="this")):
            return node.name
        case ir.Member():
            return f"{base}.{node.name}" if (base := place_of(node.base)) else ""
        case ir.Unary(op="*", operand=ir.Binary(op="+" | "-", left=left)):
            return place_of(ir.Unary(node.line, "*", left))
        case ir.Index(base=inner) | ir.Cast(operand=inner) | ir.Unary(op="*" | "&" | "++" | "--", operand=inner):
            is_conversion = isinstance(node, ir.Cast) and not node.type.rstrip().endswith(("*", "&"))
            return "" if is_conversion else place_of(inner)
        case ir.Call(callee=ir.Member() as method) if "<" in method.spelled and not node.arguments:
            return place_of(method.base) if isinstance(method.base, ir.Name) and method.base.local else ""
    return ""


def _is_element(node: ir.Node) -> bool:
    return isinstance(node, ir.Index) or (isinstance(node, ir.Unary) and node.op == "*")
