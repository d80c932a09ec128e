"""Lower tree-sitter's statement nodes."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

from tree_sitter import Node

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.declarators import declarator, text, type_text
from valhalla_audit.facts.cpp.lower_expressions import MAX_NESTING, ExpressionLowering
from valhalla_audit.facts.cpp.meanings import Meanings
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.syntax.parsing import parse_cpp
from valhalla_audit.syntax.rewriting import rewrite
from valhalla_audit.syntax.snippet import Literals, line_at, render

Statements = list[ir.Statement]

_CLEANUP = re.compile(r"(?:__attribute__ ?\( ?\( ?|\[\[gnu::)(?:__)?cleanup(?:__)? ?\( ?(\w+) ?\) ?(?:\) ?\)|\]\])")
_DECLARED = re.compile(r"(\w+)\W*?[=;,]")


def _hides_code(root: Node) -> bool:
    """Whether the parser met an error anywhere but inside a typedef of one line, which runs nothing."""
    pending = [root] if root.has_error else []
    for node in pending:
        if node.is_error or node.is_missing:
            return True
        if node.type != "type_definition" or node.start_point[0] != node.end_point[0]:
            pending += (child for child in node.children if child.has_error)
    return False


def _cleanups(snippet: str) -> dict[tuple[int, str], str]:
    """The function of each `cleanup` attribute, by its local's line and name.

    It is read from the text, since attributes are erased before parsing. It may stand before the local, or just after.
    """
    found = {}
    for attribute in _CLEANUP.finditer(snippet):
        start = max(snippet.rfind(each, 0, attribute.start()) for each in ";{}(") + 1
        rest = snippet[start : attribute.start()] + " " * len(attribute[0]) + snippet[attribute.end() :]
        if name := _DECLARED.search(rest):
            found[line_at(snippet, start + name.start(), 0), name[1]] = attribute[1]
    return found


class Lowering(ExpressionLowering):
    """Lowers the snippets of one function, or of one initialiser. `condition_at` gives a line's `#if` condition."""

    def __init__(self, literals: Literals, meanings: Meanings, condition_at: Callable[[int], str] | None) -> None:
        super().__init__(literals)
        self.whole = True  # false once the parser has met something that it does not understand
        self._meanings = meanings
        self._condition_at = condition_at
        self._cleanups: dict[tuple[int, str], str] = {}  # by the line and the name of a local

    def body(self, snippet: str) -> ir.Block:
        """Lower `{ ... }`, with any constructor's initialisers or `try` before it."""
        if "cleanup" in snippet:
            self._cleanups |= _cleanups(snippet)
        root = self._parse(b"f::f()%s", snippet)
        function = next(iter(root.named_children), None)
        if function is None or function.type != "function_definition":
            return ir.Block(self.rows[0], [ir.Evaluate(self.rows[0], self.unparsed(root))], self.rows[-1])
        statements: Statements = []
        for part in function.named_children[1:]:
            statements += self.block(part).statements if part.type == "compound_statement" else self.statements(part)
        for stray in root.named_children[1:]:
            statements.append(ir.Evaluate(self.line(stray), self.unparsed(stray)))
        return ir.Block(self.rows[0], statements, self.rows[-1])

    def _parse(self, context: bytes, snippet: str) -> Node:
        source, self.rows = render(rewrite(snippet))
        root = parse_cpp(context % source)
        self.whole = self.whole and not _hides_code(root)
        return root

    def block(self, node: Node) -> ir.Block:
        outer, self.scope = self.scope, dict(self.scope)
        statements: Statements = []
        for child in node.named_children:
            statements += self.statements(child)
        self.scope = outer
        line = self.line(node)
        return ir.Block(line, self._configured(statements, line), self.rows[node.end_point[0]])

    def _configured(self, statements: Statements, line: int) -> Statements:
        if self._condition_at is None:
            return statements
        around = self._condition_at(line)
        grouped: Statements = []
        for statement in statements:
            condition = self._condition_at(statement.line)
            last = grouped[-1] if grouped else None
            if condition == around or isinstance(statement, ir.Case | ir.Label):
                grouped.append(statement)
            elif isinstance(last, ir.Configured) and last.condition == condition:
                last.statements.append(statement)
            else:
                grouped.append(ir.Configured(statement.line, condition, [statement]))
        return grouped

    def statements(self, node: Node) -> Statements:
        handler = self._STATEMENTS.get(node.type)
        if handler is None or self._depth > MAX_NESTING:
            return [ir.Evaluate(self.line(node), self.expression(node))]
        self._depth += 1
        lowered = handler(self, node)
        self._depth -= 1
        if node.has_error and node.type not in ("compound_statement", "case_statement"):
            strays = (self.unparsed(child) for child in node.children if child.is_error)
            lowered[:0] = [ir.Evaluate(stray.line, stray) for stray in strays]
        return lowered

    def _one(self, node: Node | None, parent: Node) -> ir.Statement:
        statements = self.statements(node) if node else []
        line = self.line(node or parent)
        return statements[0] if len(statements) == 1 else ir.Block(line, statements, line)

    def _compound(self, node: Node) -> Statements:
        return [self.block(node)]

    def _nothing(self, node: Node) -> Statements:
        return []

    def _expression_statement(self, node: Node) -> Statements:
        inner = next(iter(node.named_children), None)
        return self._meanings.statements(self.expression(inner)) if inner else []

    def _declaration(self, node: Node) -> Statements:
        spelled = type_text(node)
        storage = [text(child) for child in node.children if child.type == "storage_class_specifier"]
        lowered = self._local_class(node.child_by_field_name("type"))
        for each in node.children_by_field_name("declarator"):
            declared = declarator(each)
            if declared.name is None or "extern" in storage:
                continue
            local = ir.Declare(self.line(declared.name), text(declared.name), spelled + declared.suffix)
            local.static = bool({"static", "thread_local"} & set(storage))
            local.cleanup = self._cleanups.get((local.line, local.name), "")
            if declared.function is not None:
                local.arguments = self._constructor_arguments(declared.function)
                if local.arguments is None:
                    continue
            value = declared.value or node.child_by_field_name("value")
            if value is not None and value.prev_sibling is not None and value.prev_sibling.type == "=":
                if value.type == "lambda_expression":  # it may call itself
                    self.scope[local.name] = local
                local.value = self.expression(value)
            elif value is not None:
                local.arguments = self.listed(value)
            lowered += self._bind(local, declared.name)
        return lowered

    def _bind(self, local: ir.Declare, name: Node) -> Statements:
        parts = name.named_children if name.type == "structured_binding_declarator" else []
        bound = [ir.Declare(local.line, text(part), "auto&", part_of=(local, n)) for n, part in enumerate(parts)]
        self.scope.update((each.name, each) for each in (local, *bound))
        return [local, *bound]

    def _constructor_arguments(self, function: Node) -> tuple[ir.Expression, ...] | None:
        """The arguments of `Guard guard(x);`, which parses as a prototype. None when it really is one."""
        listed = function.child_by_field_name("parameters")
        given = listed.named_children if listed else []
        for each in given:
            kind, named = each.child_by_field_name("type"), declarator(each.child_by_field_name("declarator")).name
            is_declared = named is not None and named.type == "identifier" and text(kind) not in self.scope
            if kind is None or is_declared or (kind.type in ("primitive_type", "sized_type_specifier") and not named):
                return None
        if listed is None or not given:
            return None
        if all(text(each).isidentifier() for each in given):
            return tuple(self.name(text(each), self.line(each)) for each in given)
        call = parse_cpp(b"\n" * listed.start_point[0] + b"T x=f%s;" % (listed.text or b"")).named_children[0]
        value = declarator(call.child_by_field_name("declarator")).value
        return self.listed(value.child_by_field_name("arguments")) if value else None

    def _local_class(self, node: Node | None) -> Statements:
        body = node.child_by_field_name("body") if node is not None and node.type.endswith("_specifier") else None
        methods = [(each, each.child_by_field_name("body")) for each in (body.named_children if body else ())]
        return [
            ir.Evaluate(
                self.line(each),
                self.function(each, declarator(each.child_by_field_name("declarator")).function, inner, "this"),
            )
            for each, inner in methods
            if each.type == "function_definition" and inner is not None
        ]

    def _initialisers(self, node: Node) -> Statements:
        return [
            ir.Initialise(self.line(each), text(each.named_children[0]), self.listed(each.named_children[-1]))
            for each in node.named_children
            if each.type == "field_initializer"
        ]

    def _condition(self, node: Node) -> tuple[Statements, ir.Expression]:
        """The test of an `if`, `while` or `switch`, after any declarations that come with it."""
        clause = node.child_by_field_name("condition")
        if clause is None or clause.type != "condition_clause":
            return [], self.expression(clause, node)
        first, value = clause.child_by_field_name("initializer"), clause.child_by_field_name("value")
        before = [each for inner in (first.named_children if first else ()) for each in self.statements(inner)]
        if clause.has_error:
            return before, self.unparsed(clause)
        if value is None or value.type != "declaration":
            return before, self.expression(value, clause)
        before += self._declaration(value)
        local = before[-1] if before else None
        return before, self.name(local.name, local.line) if isinstance(local, ir.Declare) else self.unparsed(value)

    def _scoped(self, node: Node) -> Statements:
        outer, self.scope = self.scope, dict(self.scope)
        statements = self._SCOPED[node.type](self, node)
        self.scope = outer
        return [ir.Block(self.line(node), statements, self.rows[node.end_point[0]])] if statements[1:] else statements

    def _if(self, node: Node) -> Statements:
        before, test = self._condition(node)
        then = self._one(node.child_by_field_name("consequence"), node)
        clause = node.child_by_field_name("alternative")
        return [
            *before,
            ir.If(
                self.line(node),
                test,
                then,
                self._one(next(iter(clause.named_children), None), node) if clause else None,
            ),
        ]

    def _while(self, node: Node) -> Statements:
        before, test = self._condition(node)
        body = self._one(node.child_by_field_name("body"), node)
        return [*before, ir.Loop(self.line(node), test, body, None, node.type == "do_statement")]

    def _for(self, node: Node) -> Statements:
        first, test, step = (node.child_by_field_name(name) for name in ("initializer", "condition", "update"))
        before = self.statements(first) if first else []
        tested, stepped = (self.expression(part) if part else None for part in (test, step))
        return [*before, ir.Loop(self.line(node), tested, self._one(node.child_by_field_name("body"), node), stepped)]

    def _for_each(self, node: Node) -> Statements:
        declared, over = declarator(node.child_by_field_name("declarator")), self.field(node, "right")
        local = ir.Declare(self.line(node), text(declared.name), type_text(node) + declared.suffix, element_of=over)
        self._bind(local, declared.name or node)
        return [ir.ForEach(local.line, local, over, self._one(node.child_by_field_name("body"), node))]

    def _switch(self, node: Node) -> Statements:
        before, value = self._condition(node)
        return [*before, ir.Switch(self.line(node), value, self.block(node.child_by_field_name("body") or node))]

    def _case(self, node: Node) -> Statements:
        value = node.child_by_field_name("value")
        lowered: Statements = [ir.Case(self.line(node), self.expression(value) if value else None)]
        for child in node.named_children[value is not None :]:
            lowered += self.statements(child)
        return lowered

    def _return(self, node: Node) -> Statements:
        value = self.expression(node.named_children[-1]) if node.named_child_count else None
        return [
            ir.Throw(self.line(node), value) if node.type == "throw_statement" else ir.Return(self.line(node), value)
        ]

    def _jump(self, node: Node) -> Statements:
        if node.type == "goto_statement":
            return [ir.Jump(self.line(node), "goto", text(node.child_by_field_name("label")))]
        return [ir.Jump(self.line(node), "break" if node.type == "break_statement" else "continue")]

    def _label(self, node: Node) -> Statements:
        label = ir.Label(self.line(node), text(node.child_by_field_name("label")))
        return [label, *(each for child in node.named_children[1:] for each in self.statements(child))]

    def _attributed(self, node: Node) -> Statements:
        return self.statements(node.named_children[-1])

    def _try(self, node: Node) -> Statements:
        body = self.block(node.child_by_field_name("body") or node)
        handlers = []
        for clause in node.named_children:
            if clause.type == "catch_clause" and (inner := clause.child_by_field_name("body")):
                handler = self.function(clause, clause, inner, "")
                caught = next((each for each in handler.parameters if each.type != "..."), None)
                if caught:
                    caught.parameter = None
                handlers.append(ir.Handler(handler.line, caught, handler.body))
        return [ir.Try(self.line(node), body, tuple(handlers))]

    def _using(self, node: Node) -> Statements:
        line = self.line(node)
        if node.type == "type_definition":
            declared = [declarator(each) for each in node.children_by_field_name("declarator")]
            return [ir.Using(line, text(each.name), type_text(node) + each.suffix) for each in declared]
        target = text(node.named_children[-1]) if node.named_child_count else ""
        if node.type != "using_declaration":
            return [ir.Using(line, text(node.child_by_field_name("name")), target)]
        return [ir.Using(line, "" if node.children[1].type == "namespace" else type_name(target).last.name, target)]

    _SCOPED: ClassVar[dict[str, Callable[[Any, Node], Statements]]] = {
        "if_statement": _if,
        "while_statement": _while,
        "do_statement": _while,
        "for_statement": _for,
        "for_range_loop": _for_each,
        "switch_statement": _switch,
    }
    _STATEMENTS: ClassVar[dict[str, Callable[[Any, Node], Statements]]] = {
        **dict.fromkeys(_SCOPED, _scoped),
        **dict.fromkeys(("return_statement", "throw_statement"), _return),
        **dict.fromkeys(("break_statement", "continue_statement", "goto_statement"), _jump),
        **dict.fromkeys(("class_specifier", "struct_specifier", "union_specifier"), _local_class),
        **dict.fromkeys(("enum_specifier", "static_assert_declaration", "attribute_declaration"), _nothing),
        **dict.fromkeys(
            ("type_definition", "alias_declaration", "using_declaration", "namespace_alias_definition"), _using
        ),
        "compound_statement": _compound,
        "expression_statement": _expression_statement,
        "declaration": _declaration,
        "field_initializer_list": _initialisers,
        "case_statement": _case,
        "labeled_statement": _label,
        "attributed_statement": _attributed,
        "try_statement": _try,
    }
