"""Lower tree-sitter's statements to the schema's."""

from collections.abc import Callable, Iterable
from typing import ClassVar, Literal

from tree_sitter import Node

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.expressions import MAX_DEPTH, ExpressionLowering, parts
from valhalla_audit.facts.python.mangling import mangled

_LEAVES: dict[str, Literal["return", "raise", "break", "continue"]] = {
    "return_statement": "return",
    "raise_statement": "raise",
    "break_statement": "break",
    "continue_statement": "continue",
}

_SUBJECT = "_subject of match"  # no identifier, so no code can mean it

Lowered = Iterable[py.Statement]


class Lowering(ExpressionLowering):
    """Lowers the nodes parsed from `text`, which starts at byte `offset` and on line `first_line` of its file."""

    def __init__(self, text: bytes, offset: int = 0, first_line: int = 1, in_class: str = "") -> None:
        super().__init__(text, first_line, in_class)
        self._offset = offset

    def block(self, node: Node | None) -> list[py.Statement]:
        if node is None:
            return []
        if self._depth >= MAX_DEPTH:
            return [py.Evaluate(py.Opaque(self.line(node), cut=True), self.line(node))]
        self._depth += 1
        body: list[py.Statement] = []
        for child in node.named_children:
            if lower := self._STATEMENTS.get(child.type):
                body += lower(self, child)
        self._depth -= 1
        return body

    def function(self, node: Node) -> py.Function:
        parameters, returns = node.child_by_field_name("parameters"), node.child_by_field_name("return_type")
        listed = ", ".join(self.text(child) for child in parts(parameters)) if parameters else ""
        header = " ".join(f"({listed}){' -> ' if returns else ''}{self.text(returns)}".split())
        return py.Function(self.parameters(parameters), self.optional(node, "return_type"), self._body(node), header)

    def _body(self, node: Node | None) -> list[py.Statement]:
        """The block that a compound statement or one of its clauses opens."""
        return self.block(next((child for child in node.children if child.type == "block"), None)) if node else []

    def _expressions(self, node: Node) -> Lowered:
        for child in parts(node):
            if child.type == "assignment":
                yield self._assignment(child)
            elif child.type == "augmented_assignment":
                operator = self.text(child.child_by_field_name("operator")).removesuffix("=")
                yield py.Augment(self.field(child, "left"), operator, self.field(child, "right"), self.line(child))
            elif child.type not in ("string", "ellipsis"):
                yield py.Evaluate(self.expression(child), self.line(child))

    def _assignment(self, node: Node) -> py.Assign:
        targets = []
        value: Node | None = node
        while value and value.type == "assignment":
            targets.append(self.field(value, "left"))
            value = value.child_by_field_name("right")
        return py.Assign(targets, value and self.expression(value), self.line(node), self.optional(node, "type"))

    def _leave(self, node: Node) -> Lowered:
        value = parts(node)
        yield py.Leave(_LEAVES[node.type], self.expression(value[0]) if value else None, self.line(node))

    def _delete(self, node: Node) -> Lowered:
        targets = self.several(parts(node), node)
        yield py.Delete(targets.items if isinstance(targets, py.Display) else [targets], self.line(node))

    def _declare(self, node: Node) -> Lowered:
        yield py.Declare([self.identifier(child) for child in parts(node)], node.type == "global_statement")

    def _import(self, node: Node) -> Lowered:
        origin = self._dotted(node.child_by_field_name("module_name"))
        module = origin.lstrip(".")
        level = len(origin) - len(module)
        if node.children[-1].type == "wildcard_import":
            yield py.Import(module, level, "*", "", self.line(node))
        for child in node.children_by_field_name("name"):
            name = mangled(self._dotted(child.child_by_field_name("name") or child), self._in_class)
            alias = self.identifier(child.child_by_field_name("alias"))
            yield py.Import(module if origin else name, level, name if origin else "", alias, self.line(child))

    def _dotted(self, node: Node | None) -> str:
        return "".join(self.text(node).replace("\\", "").split())

    def _if(self, node: Node) -> Lowered:
        statement = py.If([], [])
        for clause in (node, *node.children_by_field_name("alternative")):
            if clause.type == "else_clause":
                statement.otherwise = self._body(clause)
            else:
                statement.branches.append(
                    py.Branch(self.field(clause, "condition"), self._body(clause), self.line(clause))
                )
        yield statement

    def _match(self, node: Node) -> Lowered:
        subject, line = self.several(node.children_by_field_name("subject"), node), self.line(node)
        if not isinstance(subject, py.Name):
            yield py.Assign([py.Name(_SUBJECT, line)], subject, line)
            subject = py.Name(_SUBJECT, line)
        body = node.child_by_field_name("body")
        cases = [case for case in (parts(body) if body else ()) if case.type == "case_clause"]
        yield py.If([self._case(case, subject) for case in cases], [])

    def _case(self, node: Node, subject: py.Name) -> py.Branch:
        line, guard = self.line(node), node.child_by_field_name("guard")
        patterns = [child for child in node.named_children if child.type == "case_pattern"]
        is_sequence = any(child.type == "," for child in node.children)
        whole = patterns[0] if patterns and not is_sequence else None
        body: list[py.Statement] = []
        for pattern in patterns:
            body += (py.Assign([name], value, line) for name, value in self._captures(pattern, whole and subject))
        test: py.Expression = py.Opaque(line)
        while whole and whole.type in ("case_pattern", "as_pattern") and parts(whole):
            whole = parts(whole)[0]
        if whole and whole.type == "class_pattern":
            asked = py.Operation("case", [subject, self._dotted_name(parts(whole)[0])], line)
            test = py.Operation("and", [asked, test], line) if guard or parts(whole)[1:] else asked
        return py.Branch(test, [*body, *(self._expressions(guard) if guard else ()), *self._body(node)], line)

    def _captures(self, pattern: Node, subject: py.Expression | None) -> Iterable[tuple[py.Name, py.Expression]]:
        """The names that a pattern binds, each with the part of the subject that it gets where that is known."""
        pending = [(pattern, subject)]
        while pending:
            node, value = pending.pop()
            children = parts(node)
            if node.type == "identifier":
                yield self.name(node), value or py.Opaque(self.line(node))
            elif node.type == "class_pattern":
                inner = [each for child in children[1:] for each in parts(child)]
                pending += [(each, value if each.type == "keyword_pattern" else None) for each in inner]
            elif node.type == "keyword_pattern":
                field = value and py.Attribute(value, self.text(children[0]), self.line(node))
                pending += [(each, field) for each in children[1:]]
            elif node.type != "dotted_name" or len(children) == 1:
                is_whole = node.type in ("case_pattern", "as_pattern", "union_pattern", "dotted_name")
                pending += [(each, value if is_whole else None) for each in children]

    def _dotted_name(self, node: Node) -> py.Expression:
        first, *rest = map(self.name, parts(node) or [node])
        found: py.Expression = first
        for each in rest:
            found = py.Attribute(found, each.name, each.line, each.written)
        return found

    def _loop(self, node: Node) -> Lowered:
        source = self.field(node, "right" if node.type == "for_statement" else "condition")
        otherwise = self._body(node.child_by_field_name("alternative"))
        yield py.Loop(self.optional(node, "left"), source, self._body(node), otherwise, self.line(node))

    def _try(self, node: Node) -> Lowered:
        statement = py.Try(self._body(node), [], [], [])
        for clause in node.named_children:
            if clause.type == "else_clause":
                statement.otherwise = self._body(clause)
            elif clause.type == "finally_clause":
                statement.final = self._body(clause)
            elif clause.type.startswith("except"):
                value = clause.child_by_field_name("value")
                caught, alias = self._aliased(value) if value else (None, None)
                name = alias.name if isinstance(alias, py.Name) else ""
                statement.handlers.append(py.Handler(caught, name, self._body(clause), self.line(clause)))
        yield statement

    def _with(self, node: Node) -> Lowered:
        items = [item for clause in node.named_children if clause.type == "with_clause" for item in parts(clause)]
        values = [item.child_by_field_name("value") or item for item in items]
        yield py.With(
            [py.Item(*self._aliased(each), self.line(each)) for each in values], self._body(node), self.line(node)
        )

    def _aliased(self, node: Node) -> tuple[py.Expression, py.Expression | None]:
        """`value as alias`, with or without brackets round it."""
        while node.type == "parenthesized_expression" and parts(node):
            node = parts(node)[0]
        if node.type == "as_pattern":
            return self._inner(node), self.optional(node, "alias")
        return self.expression(node), None

    def _decorated(self, node: Node) -> Lowered:
        decorators = [self._inner(child) for child in node.named_children if child.type == "decorator"]
        if definition := node.child_by_field_name("definition"):
            yield from self._definition(definition, decorators)

    def _definition(self, node: Node, decorators: list[py.Expression] | None = None) -> Lowered:
        name = node.child_by_field_name("name") or node
        lines = self.line(name), self.end_line(node)
        if node.type == "class_definition":
            bases = self.arguments(node.child_by_field_name("superclasses"))
            outer, self._in_class = self._in_class, self.text(name)
            body = self._body(node)
            self._in_class = outer
            yield py.ClassDef(self.text(name), decorators or [], bases, body, *lines, outer)
        else:
            span = node.start_byte + self._offset, node.end_byte + self._offset
            yield py.FunctionDef(self.text(name), decorators or [], *lines, *span, self._in_class)

    _STATEMENTS: ClassVar[dict[str, Callable[["Lowering", Node], Lowered]]] = {
        "expression_statement": _expressions,
        "assert_statement": _expressions,
        "print_statement": _expressions,
        "delete_statement": _delete,
        "global_statement": _declare,
        "nonlocal_statement": _declare,
        "import_statement": _import,
        "import_from_statement": _import,
        "if_statement": _if,
        "match_statement": _match,
        "for_statement": _loop,
        "while_statement": _loop,
        "try_statement": _try,
        "with_statement": _with,
        "decorated_definition": _decorated,
        "function_definition": _definition,
        "class_definition": _definition,
        "ERROR": block,
        "block": block,
        **dict.fromkeys(_LEAVES, _leave),
    }
