"""The code of a C++ function that one instantiation of it keeps."""

from collections.abc import Iterator, Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.values.elements import Elements
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.templates.numerics import TypeSwitch

_LEAVES = frozenset({ir.Name, ir.Constant})


class LiveCode:
    """The `nodes` of a body that the template's arguments do not rule out, in source order.

    Each maps to whether it is certain. It is not under a test on the types that could not be decided. With `wary`, any
    test may be one on the types.
    """

    def __init__(self, elements: Elements, vocabulary: Vocabulary, wary: bool = False) -> None:
        self.elements = elements
        self.nodes: dict[ir.Node, bool] = {}
        self._vocabulary = vocabulary
        self._wary = wary
        self._allows = elements.reading.cpp.catalogue.configuration.allows
        self._visit(elements.reading.body.block, True)

    def _visit(self, node: ir.Node, certain: bool) -> None:
        self.nodes[node] = certain
        if type(node) in _LEAVES:
            return
        match node:
            case ir.Member(base=inner) | ir.Evaluate(expression=inner) | ir.Cast(operand=inner):
                self._visit(inner, certain)
            case ir.Binary():
                self._visit(node.left, certain)
                self._visit(node.right, certain)
            case ir.Block():
                self._sequence(node.statements, certain)
            case ir.Configured():
                is_on_types = any(name in node.condition for name, _ in self.elements.supplied)
                self._sequence(node.statements if self._allows(node.condition) else [], certain and not is_on_types)
            case ir.If() | ir.Conditional():
                decided = self.elements.decide(node.test)
                arms = [node.then, node.otherwise] if decided is None else [node.then if decided else node.otherwise]
                if decided is None:
                    self._visit(node.test, certain)
                    certain = certain and not self._is_doubtful(node.test)
                for arm in filter(None, arms):
                    self._visit(arm, certain)
            case ir.Switch():
                self._visit(node.value, certain)
                self._visit(node.body, certain and not self._is_doubtful(node.value))
            case ir.Call() if self.elements.supplied and not all(
                self._runs(node, switch) for switch in self._switches(node)
            ):
                pass
            case _:
                for child in ir.children(node):
                    self._visit(child, certain)

    def _sequence(self, statements: Sequence[ir.Statement], certain: bool) -> None:
        has_left = False
        for statement in statements:
            has_left = has_left and not isinstance(statement, ir.Label | ir.Case)
            if not has_left:
                self._visit(statement, certain)
                has_left = self._leaves(statement)
                if isinstance(statement, ir.If) and statement.test in self.nodes and self._leaves(statement.then):
                    certain = certain and not self.elements.depends_on_types(statement.test)

    def _leaves(self, node: ir.Statement | None) -> bool:
        if isinstance(node, ir.If) and node.test not in self.nodes:
            return self._leaves(node.then if node.then in self.nodes else node.otherwise)
        if isinstance(node, ir.Block):
            return any(map(self._leaves, node.statements))
        return isinstance(node, ir.Return | ir.Throw)

    def _is_doubtful(self, test: ir.Expression) -> bool:
        return self._wary or self.elements.depends_on_types(test)

    def _switches(self, call: ir.Call) -> Iterator[TypeSwitch]:
        return (each for each in self._vocabulary.settings.type_switch if ir.called_name(call).startswith(each.prefix))

    def _runs(self, call: ir.Call, switch: TypeSwitch) -> bool:
        """Whether the macro runs its lambda with the type that this reading assumes, if it assumes one."""
        bound, formats = dict(self.elements.supplied).get(switch.binds), self._vocabulary.formats
        listed = {formats.get(each.last) for each in call.arguments if isinstance(each, ir.Name)}
        if switch.float16_suffix and ir.called_name(call).endswith(switch.float16_suffix):
            listed.add("float16")
        return bound is None or formats[bound.name] in listed
