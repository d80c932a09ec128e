"""Lower tree-sitter's expression nodes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from tree_sitter import Node

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.declarators import text
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.syntax import rewriting
from valhalla_audit.syntax.snippet import Literals

MAX_NESTING = 12_000  # of statements and expressions; a chain of calls nests two deep for each call

_SHIELDED = re.compile(r"(?<=[*&])\s*\((\w+)\)(?=\s*[,)])")  # `T *(name)`, as a macro writes a parameter
_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "dynamic_cast"})
_WORD_OPERATORS = {"and": "&&", "or": "||", "not": "!", rewriting.APPLY: "->*"}


def _with_operator(spelled: str) -> str:
    before, found, digits = spelled.partition(rewriting.OPERATOR)
    is_ours = found and len(digits) % 2 == 0 and not digits.strip("0123456789abcdef")
    return f"{before}operator{bytes.fromhex(digits).decode(errors='replace')}" if is_ours else spelled


def _forwards_pack(item: ir.Expression) -> bool:
    given = item.arguments if isinstance(item, ir.Call) and ir.called_name(item) in ("forward", "move") else ()
    return any(isinstance(each, ir.Name) and each.local and each.local.type.endswith("...") for each in given)


class ExpressionLowering(ABC):
    """Turns expression nodes into IR, and ties each name to its local.

    `rows` gives the source line of each parsed row. `scope` holds the locals that are visible at the moment.
    """

    def __init__(self, literals: Literals) -> None:
        self.rows: list[int] = []
        self.scope: dict[str, ir.Declare] = {}
        self.too_deep = False  # true once something has been left out for it
        self._literals = literals
        self._depth = 0

    @abstractmethod
    def block(self, node: Node) -> ir.Block: ...

    @abstractmethod
    def statements(self, node: Node) -> list[ir.Statement]: ...

    def line(self, node: Node) -> int:
        return self.rows[node.start_point[0]]

    def declare_parameters(self, spelled: str, line: int) -> tuple[ir.Declare, ...]:
        declared = tuple(
            ir.Declare(line, each.name, each.type, parameter=number) for number, each in enumerate(parameters(spelled))
        )
        self.scope.update((each.name, each) for each in declared)
        return declared

    def expression(self, node: Node | None, parent: Node | None = None) -> ir.Expression:
        if node is None:
            return ir.Unparsed(self.line(parent) if parent else self.rows[0], ())
        if self._depth > MAX_NESTING:
            self.too_deep = True
            return ir.Unparsed(self.line(node), (), too_deep=True)
        self._depth += 1
        lowered = self._HANDLERS.get(node.type, ExpressionLowering.unparsed)(self, node)
        self._depth -= 1
        return lowered

    def field(self, node: Node, name: str) -> ir.Expression:
        return self.expression(node.child_by_field_name(name), node)

    def listed(self, node: Node | None) -> tuple[ir.Expression, ...]:
        if node is None:
            return ()
        items = [self.expression(each) for each in node.named_children]
        if items and node.type == "initializer_list" and _forwards_pack(items[-1]):
            items[-1] = ir.Unary(items[-1].line, "...", items[-1])  # taken out for the grammar's sake
        return tuple(items)

    def unparsed(self, node: Node) -> ir.Expression:
        pieces: list[ir.Node] = []
        for child in node.named_children:
            is_statement = child.type.endswith(("statement", "declaration"))
            pieces += self.statements(child) if is_statement else [self.expression(child)]
        return ir.Unparsed(self.line(node), tuple(pieces))

    def name(self, spelled: str, line: int) -> ir.Name:
        if spelled.isidentifier():
            return ir.Name(line, spelled, spelled, self.scope.get(spelled))
        if spelled.startswith("__type<"):
            return self.name(spelled[7:-1].strip(), line)
        return ir.Name(line, type_name(spelled).plain, spelled)

    def _identifier(self, node: Node) -> ir.Expression:
        spelled = _with_operator((node.text or b"").decode())
        return ir.Name(self.rows[node.start_point[0]], spelled, spelled, self.scope.get(spelled))

    def _qualified(self, node: Node) -> ir.Expression:
        named = node
        while inner := named.child_by_field_name("name"):
            named = inner
        return self.name(_with_operator(text(node)), self.line(named))

    def _string(self, node: Node) -> ir.Expression:
        pieces = [text(each) for each in node.named_children] if node.type == "concatenated_string" else [text(node)]
        value = "".join("".join(list(self._literals.values(piece)) or ["\ufffd"]) for piece in pieces)
        return ir.Constant(self.line(node), "character" if node.type == "char_literal" else "string", value)

    def _number(self, node: Node) -> ir.Expression:
        return ir.Constant(self.line(node), "number", text(node))

    def _keyword(self, node: Node) -> ir.Expression:
        is_null = node.type == "null"
        return ir.Constant(self.line(node), "null" if is_null else "bool", "nullptr" if is_null else node.type)

    def _member(self, node: Node) -> ir.Expression:
        field, operator = node.child_by_field_name("field"), node.child_by_field_name("operator")
        spelled = _with_operator(text(field).removeprefix("template "))
        name = spelled if spelled.isidentifier() else type_name(spelled).last.name
        return ir.Member(self.line(field or node), self.field(node, "argument"), name, spelled, text(operator) == "->")

    def _call(self, node: Node) -> ir.Expression:
        callee = self.field(node, "function")
        given = self.listed(node.child_by_field_name("arguments"))
        if isinstance(callee, ir.Name) and callee.text in _CASTS and len(given) == 1:
            return ir.Cast(callee.line, "".join(type_name(callee.spelled).last.arguments[:1]), given[0])
        first = given[0] if given else None
        is_launch = isinstance(first, ir.Call) and ir.called_name(first) == rewriting.LAUNCH
        return ir.Call(callee.line, callee, given[is_launch:], is_launch)

    def _index(self, node: Node) -> ir.Expression:
        indices = self.listed(node.child_by_field_name("indices")) or (ir.Unparsed(self.line(node), ()),)
        return ir.Index(self.line(node), self.field(node, "argument"), indices[0])

    def _unary(self, node: Node) -> ir.Expression:
        op = text(node.child_by_field_name("operator"))
        return ir.Unary(self.line(node), _WORD_OPERATORS.get(op, op), self.field(node, "argument"))

    def _pack(self, node: Node) -> ir.Expression:
        return ir.Unary(self.line(node), "...", self.field(node, "pattern"))

    def _fold(self, node: Node) -> ir.Expression:
        operands = [ir.Unary(each.line, "...", each) for each in self.listed(node)]
        return operands[0] if len(operands) == 1 else ir.Braces(self.line(node), "", tuple(operands))

    def _binary(self, node: Node) -> ir.Expression:
        operator = node.child_by_field_name("operator")
        op = operator.type if operator else ","
        left, right = self.field(node, "left"), self.field(node, "right")
        kind = ir.Assign if node.type == "assignment_expression" else ir.Binary
        lowered = kind(self.line(operator or node), _WORD_OPERATORS.get(op, op), left, right)
        return ir.Unparsed(lowered.line, (lowered,)) if node.child_count > 3 else lowered

    def _conditional(self, node: Node) -> ir.Expression:
        test = self.field(node, "condition")
        then = self.field(node, "consequence") if node.child_by_field_name("consequence") else test
        return ir.Conditional(self.line(node), test, then, self.field(node, "alternative"))

    def _parenthesised(self, node: Node) -> ir.Expression:
        return self.expression(node.named_child(0)) if node.named_child_count == 1 else self.unparsed(node)

    def _cast(self, node: Node) -> ir.Expression:
        spelled, operand = text(node.child_by_field_name("type")), self.field(node, "value")
        if spelled not in self.scope:
            return ir.Cast(self.line(node), spelled, operand)
        # `(n) * x` and `(f)(x)` read as casts.
        left = self.name(spelled, self.line(node))
        if isinstance(operand, ir.Unary):
            return ir.Binary(left.line, operand.op, left, operand.operand)
        return ir.Call(left.line, left, (operand,))

    def _new(self, node: Node) -> ir.Expression:
        spelled = text(node.child_by_field_name("type"))
        if spelled.startswith(rewriting.POINTER):
            spelled = spelled[len(rewriting.POINTER) + 1 : -1] + "*"
        dimensions = node.child_by_field_name("declarator")
        size = self.field(dimensions, "length") if dimensions else None
        given, placement = (self.listed(node.child_by_field_name(name)) for name in ("arguments", "placement"))
        return ir.New(self.line(node), spelled, given, size, placement)

    def _delete(self, node: Node) -> ir.Expression:
        operand = self.expression(node.named_children[-1] if node.named_child_count else None, node)
        if isinstance(operand, ir.Unary) and operand.op == "+":  # put there for the grammar's sake
            operand = operand.operand
        return ir.Delete(self.line(node), operand, any(child.type == "[" for child in node.children))

    def _braces(self, node: Node) -> ir.Expression:
        listed = node.child_by_field_name("value") or node
        return ir.Braces(self.line(node), text(node.child_by_field_name("type")), self.listed(listed))

    def _designated(self, node: Node) -> ir.Expression:
        name = "".join(map(text, node.children_by_field_name("designator"))).lstrip(". ")
        return ir.Designated(self.line(node), name, self.field(node, "value"))

    def _lambda(self, node: Node) -> ir.Expression:
        captures, body = node.child_by_field_name("captures"), node.child_by_field_name("body")
        if body is None:
            return self.unparsed(node)
        spelled = text(captures)[1:-1].strip()
        if spelled == rewriting.INLINE:
            return ir.Inline(self.line(node), self.block(body))
        outer, self.scope = self.scope, dict(self.scope)
        moved: list[ir.Statement] = []
        for capture in captures.named_children if captures else ():
            if capture.child_by_field_name("right"):
                name = text(capture.child_by_field_name("left"))
                self.scope[name] = ir.Declare(self.line(capture), name, "auto", self.field(capture, "right"))
                moved.append(self.scope[name])
        lowered = self.function(node, node.child_by_field_name("declarator"), body, spelled)
        lowered.body.statements[:0] = moved
        self.scope = outer
        return lowered

    def function(self, node: Node, declarator: Node | None, body: Node, captures: str) -> ir.Lambda:
        outer, self.scope = self.scope, dict(self.scope)
        listed = text(declarator.child_by_field_name("parameters")) if declarator else ""
        declared = self.declare_parameters(_SHIELDED.sub(r" \1", listed) or "()", self.line(node))
        returns = [text(c)[2:].strip() for c in (declarator.children if declarator else ()) if "return_type" in c.type]
        lowered = ir.Lambda(self.line(node), captures, declared, "".join(returns), self.block(body))
        self.scope = outer
        return lowered

    def _unevaluated(self, node: Node) -> ir.Expression:
        return ir.Unevaluated(self.line(node), self._literals.restore(text(node)))

    def _inline(self, node: Node) -> ir.Expression:
        return ir.Inline(self.line(node), self.block(node))

    _HANDLERS: ClassVar[dict[str, Callable[[Any, Node], ir.Expression]]] = {
        **dict.fromkeys(("identifier", "this", "type_identifier", "field_identifier", "primitive_type"), _identifier),
        **dict.fromkeys(("qualified_identifier", "template_function", "template_type", "operator_name"), _qualified),
        **dict.fromkeys(("string_literal", "concatenated_string", "char_literal"), _string),
        **dict.fromkeys(("number_literal", "user_defined_literal"), _number),
        **dict.fromkeys(("true", "false", "null"), _keyword),
        **dict.fromkeys(("unary_expression", "pointer_expression", "update_expression"), _unary),
        **dict.fromkeys(("binary_expression", "assignment_expression", "comma_expression"), _binary),
        "fold_expression": _fold,
        **dict.fromkeys(("parenthesized_expression", "extension_expression"), _parenthesised),
        **dict.fromkeys(("initializer_list", "compound_literal_expression"), _braces),
        **dict.fromkeys(
            ("sizeof_expression", "alignof_expression", "offsetof_expression", "gnu_asm_expression", "decltype"),
            _unevaluated,
        ),
        "field_expression": _member,
        "call_expression": _call,
        "subscript_expression": _index,
        "parameter_pack_expansion": _pack,
        "conditional_expression": _conditional,
        "cast_expression": _cast,
        "new_expression": _new,
        "delete_expression": _delete,
        "initializer_pair": _designated,
        "lambda_expression": _lambda,
        "compound_statement": _inline,
    }
