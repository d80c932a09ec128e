"""Lower tree-sitter's expressions to the schema's."""

from collections.abc import Callable
from typing import ClassVar, Literal

from tree_sitter import Node

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.mangling import mangled

MAX_DEPTH = 80
MAX_STRING = 256

_DISPLAYS: dict[str, Literal["list", "tuple", "set"]] = {
    "list": "list",
    "list_pattern": "list",
    "set": "set",
    **dict.fromkeys(("tuple", "tuple_pattern", "pattern_list", "expression_list"), "tuple"),
}
_SPLATS: dict[str, Literal["*", "**"]] = {
    "list_splat": "*",
    "list_splat_pattern": "*",
    "dictionary_splat": "**",
    "dictionary_splat_pattern": "**",
}
_WORDS = {"true": True, "false": False, "none": None}


def parts(node: Node) -> list[Node]:
    """The named children, without comments and line continuations."""
    return [child for child in node.named_children if not child.is_extra]


class ExpressionLowering:
    """Lowers the nodes parsed from `text`, which starts on line `first_line`, inside the class `in_class`."""

    def __init__(self, text: bytes, first_line: int, in_class: str) -> None:
        self._in_class = in_class
        self._text = text
        self._first_line = first_line
        self._depth = 0

    def line(self, node: Node) -> int:
        return node.start_point[0] + self._first_line

    def end_line(self, node: Node) -> int:
        return node.end_point[0] + self._first_line

    def text(self, node: Node | None) -> str:
        return self._text[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def identifier(self, node: Node | None) -> str:
        return mangled(self.text(node), self._in_class)

    def name(self, node: Node) -> py.Name:
        written = self.text(node)
        if written.startswith("__") and (stored := mangled(written, self._in_class)) != written:
            return py.Name(stored, self.line(node), written)
        return py.Name(written, self.line(node))

    def expression(self, node: Node) -> py.Expression:
        kind = node.type
        if kind == "identifier":
            return self.name(node)
        lower = self._EXPRESSIONS.get(kind)
        if lower is None or self._depth >= MAX_DEPTH:
            return py.Opaque(self.line(node), cut=lower is not None)
        self._depth += 1
        lowered = lower(self, node)
        self._depth -= 1
        return lowered

    def field(self, node: Node, name: str) -> py.Expression:
        return self.optional(node, name) or py.Opaque(self.line(node))

    def optional(self, node: Node, name: str) -> py.Expression | None:
        child = node.child_by_field_name(name)
        return self.expression(child) if child else None

    def several(self, nodes: list[Node], around: Node) -> py.Expression:
        """One expression, or a tuple of several."""
        items = [self.expression(node) for node in nodes]
        return items[0] if len(items) == 1 else py.Display("tuple", items, self.line(around))

    def arguments(self, node: Node | None) -> list[py.Argument]:
        if node is None:
            return []
        if node.type != "argument_list":
            return [py.Argument(self.expression(node))]
        return [self._argument(child) for child in parts(node)]

    def parameters(self, node: Node | None) -> list[py.Parameter]:
        found = []
        plain: Literal["positional", "keyword"] = "positional"
        for child in parts(node) if node else ():
            head = child.child_by_field_name("name") or (
                child.children[0] if child.type == "typed_parameter" else child
            )
            splat = _SPLATS.get(head.type)
            if splat or head.type == "identifier":
                default, annotation = self.optional(child, "value"), self.optional(child, "type")
                name = mangled(self.text(head).lstrip("* "), self._in_class)
                found.append(py.Parameter(name, splat or plain, self.line(head), default, annotation))
            if splat or head.type == "keyword_separator":
                plain = "keyword"
        return found

    def _argument(self, node: Node) -> py.Argument:
        if node.type == "keyword_argument":
            return py.Argument(self.field(node, "value"), self.text(node.child_by_field_name("name")))
        splat = _SPLATS.get(node.type)
        return py.Argument(self._inner(node), splat) if splat else py.Argument(self.expression(node))

    def _inner(self, node: Node) -> py.Expression:
        inner = parts(node)
        return self.expression(inner[0]) if inner else py.Opaque(self.line(node))

    def _attribute(self, node: Node) -> py.Expression:
        name = self.name(node.children[-1])
        return py.Attribute(self.expression(node.children[0]), name.name, name.line, name.written)

    def _call(self, node: Node) -> py.Expression:
        arguments = node.child_by_field_name("arguments")
        function = self.field(node, "function")
        call = py.Call(function, self.arguments(arguments), self.line(arguments or node))
        if isinstance(function, py.Starred):  # the grammar reads `[*f(x)]` as a call of `*f`
            call.function = function.value
            return py.Starred(call)
        return call

    def _subscript(self, node: Node) -> py.Expression:
        index = self.several(node.children_by_field_name("subscript"), node)
        return py.Subscript(self.field(node, "value"), index, self.line(node.children[1]))

    def _generic_type(self, node: Node) -> py.Expression:
        return py.Subscript(self._inner(node), self.several(parts(node.children[-1]), node), self.line(node))

    def _operation(self, node: Node) -> py.Expression:
        sign = next((child for child in node.children if not child.is_named), node)
        return py.Operation(sign.type, [self.expression(child) for child in parts(node)], self.line(sign))

    def _slice(self, node: Node) -> py.Expression:
        bounds: list[py.Expression] = [py.Constant(None)]
        for child in node.children:
            if child.type == ":":
                bounds.append(py.Constant(None))
            elif not child.is_extra:
                bounds[-1] = self.expression(child)
        return py.Operation(":", bounds, self.line(node))

    def _comparison(self, node: Node) -> py.Expression:
        operands = [self.expression(child) for child in parts(node)]
        signs = node.children_by_field_name("operators")
        links: list[py.Expression] = [
            py.Operation(sign.type, operands[at : at + 2], self.line(sign)) for at, sign in enumerate(signs)
        ]
        return links[0] if len(links) == 1 else py.Operation("and", links, self.line(node))

    def _conditional(self, node: Node) -> py.Expression:
        match [self.expression(child) for child in parts(node)]:
            case [then, test, otherwise]:
                return py.Conditional(test, then, otherwise)
        return py.Opaque(self.line(node))

    def _starred(self, node: Node) -> py.Expression:
        return py.Starred(self._inner(node))

    def _display(self, node: Node) -> py.Expression:
        return py.Display(_DISPLAYS[node.type], [self.expression(child) for child in parts(node)], self.line(node))

    def _dictionary(self, node: Node) -> py.Expression:
        pairs = [
            (self.field(child, "key"), self.field(child, "value"))
            if child.type == "pair"
            else (None, self._inner(child))
            for child in parts(node)
        ]
        return py.Dictionary(list(pairs), self.line(node))

    def _comprehension(self, node: Node) -> py.Expression:
        clauses: list[py.Clause] = []
        for child in parts(node):
            if child.type == "for_in_clause":
                clauses.append(py.Clause(self.field(child, "left"), self.field(child, "right"), []))
            elif child.type == "if_clause" and clauses:
                clauses[-1].tests.append(self._inner(child))
        body = node.child_by_field_name("body")
        if body and body.type == "pair":
            return py.Comprehension(self.field(body, "key"), self.field(body, "value"), clauses, self.line(node))
        return py.Comprehension(None, self.field(node, "body"), clauses, self.line(node))

    def _lambda(self, node: Node) -> py.Expression:
        parameters = self.parameters(node.child_by_field_name("parameters"))
        return py.Lambda(parameters, self.field(node, "body"), self.line(node), self.end_line(node))

    def _walrus(self, node: Node) -> py.Expression:
        return py.Walrus(self.name(node.child_by_field_name("name") or node), self.field(node, "value"))

    def _yield(self, node: Node) -> py.Expression:
        return py.Yield(self._inner(node), any(child.type == "from" for child in node.children), self.line(node))

    def _word(self, node: Node) -> py.Expression:
        return py.Constant(_WORDS[node.type])

    def _number(self, node: Node) -> py.Expression:
        try:
            value = int(self.text(node), 0) if node.type == "integer" else float(self.text(node))
            return py.Constant(value if value < 2**63 else float(value))
        except (ValueError, OverflowError):
            return py.Opaque(self.line(node))

    def _string(self, node: Node) -> py.Expression:
        opening, closing = node.child(0), node.child(node.child_count - 1)
        if opening is None or closing is None:
            return py.Opaque(self.line(node))
        prefix = self.text(opening).lower()
        if "f" in prefix:
            pieces = [self._piece(child) for child in node.children[1:-1]]
            return py.Operation("f", pieces, self.line(node))
        if "b" in prefix or closing.start_byte - opening.end_byte > MAX_STRING:
            return py.Opaque(self.line(node))
        return py.Constant(self._text[opening.end_byte : closing.start_byte].decode(errors="replace"))

    def _piece(self, node: Node) -> py.Expression:
        return self._inner(node) if node.type == "interpolation" else py.Constant(self.text(node)[:MAX_STRING])

    def _strings(self, node: Node) -> py.Expression:
        return py.Operation("f", [self.expression(child) for child in parts(node)], self.line(node))

    _EXPRESSIONS: ClassVar[dict[str, Callable[["ExpressionLowering", Node], py.Expression]]] = {
        "attribute": _attribute,
        "member_type": _attribute,
        "call": _call,
        "subscript": _subscript,
        "generic_type": _generic_type,
        "comparison_operator": _comparison,
        "conditional_expression": _conditional,
        "dictionary": _dictionary,
        "slice": _slice,
        "lambda": _lambda,
        "named_expression": _walrus,
        "yield": _yield,
        "string": _string,
        "concatenated_string": _strings,
        "integer": _number,
        "float": _number,
        "list_splat": _starred,
        "list_splat_pattern": _starred,
        **dict.fromkeys(_WORDS, _word),
        **dict.fromkeys(_DISPLAYS, _display),
        **dict.fromkeys(("parenthesized_expression", "type", "as_pattern_target"), _inner),
        **dict.fromkeys(
            ("binary_operator", "boolean_operator", "unary_operator", "not_operator", "await", "union_type"),
            _operation,
        ),
        **dict.fromkeys(
            ("list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression"),
            _comprehension,
        ),
    }
