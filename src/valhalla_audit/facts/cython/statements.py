"""Lower Cython's statements to Python's schema, in which its calls are followed."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import structs

from valhalla_audit.facts.cython.declarators import CType, CythonDeclarator, c_type, declared, parameter, variables
from valhalla_audit.facts.cython.expressions import ExpressionLowering
from valhalla_audit.facts.cython.parsing import Node, Parsed, children, flattened, kind
from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.expressions import MAX_DEPTH
from valhalla_audit.facts.python.walk import dotted, head, leaves

_ACCESSORS = {"__set__": "setter", "__del__": "deleter"}
_LEAVES: dict[str, Literal["raise", "break", "continue"]] = {
    "ReraiseStat": "raise", "BreakStat": "break", "ContinueStat": "continue",
}  # fmt: skip
_HIDING = frozenset({"cython.cfunc", "cython.internal", "cfunc", "internal"})
_MAX_DOC = 2000

Lowered = Iterator[py.Statement]


class Lowering(ExpressionLowering):
    """Lowers statements. `offsets` has the offset at which each line of the file starts, and then its length."""

    def __init__(self, parsed: Parsed, offsets: Sequence[int]) -> None:
        super().__init__(parsed)
        self.c_only: list[str] = []
        self._offsets = offsets
        self._condition = ""
        self._types: dict[str, CType] = {}  # of the variables of the scope
        self._fields: list[py.Field] | None = None  # in the body of an extension type
        self._header: str | None = None  # in an `extern` block
        self._namespace = ""

    def block(self, node: Node) -> list[py.Statement]:
        body: list[py.Statement] = []
        outer = self._condition
        self.depth += 1
        for each in flattened(node):
            line, self._condition = self.line(each), self.parsed.condition(each)
            is_cut = self.depth >= MAX_DEPTH
            lowered = [py.Evaluate(py.Opaque(line, cut=True), line)] if is_cut else list(self._statement(each, line))
            is_optional = lowered and self._condition != outer
            body += [py.If([py.Branch(py.Opaque(line), list(lowered), line)], [])] if is_optional else lowered
        self.depth -= 1
        self._condition = outer
        return body

    def _statement(self, node: Node, line: int) -> Lowered:
        of, block = self.expression, self.block
        match what := kind(node):
            case "SingleAssignment" if kind(node.rhs) == "Import":
                module, name = str(node.rhs.module_name.value), str(node.lhs.name)
                is_renamed = getattr(node.rhs, "is_import_as_name", False) or name != module.partition(".")[0]
                yield py.Import(module, 0, "", name * is_renamed, line)
            case "SingleAssignment" | "CascadedAssignment":
                yield from self._assignment(getattr(node, "lhs_list", None) or [node.lhs], node.rhs, line)
            case "InPlaceAssignment":
                yield py.Augment(of(node.lhs), str(node.operator), of(node.rhs), line)
            case "ExprStat" if getattr(node.expr, "annotation", None) is not None:
                yield py.Assign([of(node.expr)], None, line, of(node.expr.annotation))
            case "ExprStat" if kind(node.expr) not in ("Unicode", "String", "Bytes"):
                yield py.Evaluate(of(node.expr), line)
            case "ReturnStat":
                yield py.Leave("return", self.optional(node.value), line)
            case "RaiseStat":
                yield py.Leave("raise", self.optional(node.exc_type), line)
            case "ReraiseStat" | "BreakStat" | "ContinueStat":
                yield py.Leave(_LEAVES[what], None, line)
            case "DelStat":
                yield py.Delete(list(map(of, node.args)), line)
            case "Global" | "Nonlocal":
                yield py.Declare(list(map(str, node.names)), what == "Global")
            case "IfStat":
                branches = [
                    py.Branch(of(each.condition), block(each.body), self.line(each)) for each in node.if_clauses
                ]
                yield py.If(branches, block(node.else_clause))
            case "Match":
                yield py.Evaluate(of(node.subject), line)
                yield py.If([self._case(each) for each in node.cases if kind(each) == "MatchCase"], [])
            case "WhileStat":
                yield py.Loop(None, of(node.condition), block(node.body), block(node.else_clause), line)
            case "ForInStat" | "AsyncForStat" | "ForFromStat":
                target = of(node.target)
                body = [*self._retyped(target, line), *block(node.body)]
                yield py.Loop(target, self.iterated(node), body, block(node.else_clause), line)
            case "TryExceptStat":
                yield py.Try(
                    block(node.body), list(map(self._handler, node.except_clauses)), block(node.else_clause), []
                )
            case "TryFinallyStat":
                yield py.Try(block(node.body), [], [], block(node.finally_clause))
            case "WithStat":
                yield py.With([py.Item(of(node.manager), self.optional(node.target), line)], block(node.body), line)
            case "GILStat" | "CompilerDirectives":
                yield from block(node.body)
            case "AssertStat" | "PrintStat" | "ExecStat":
                parts = [node.condition, node.value] if what == "AssertStat" else children(node)
                yield from (py.Evaluate(of(each), line) for each in parts if each is not None)
            case "FromImportStat" | "FromCImportStat" | "CImportStat":
                yield from self._import(node, line)
            case _:
                for each in self._declaration(node, line):
                    yield structs.replace(each, is_static=True) if isinstance(each, py.Assign) else each

    def _declaration(self, node: Node, line: int) -> Lowered:
        match kind(node):
            case "Def":
                yield self._function(node, CythonDeclarator(str(node.name), "", CType(), node, function=node), True)
            case "CFuncDef" if (given := declared(node.base_type, node.declarator)).function is not None:
                yield self._function(node, given, bool(node.overridable))
            case "Property":
                yield from self._property(node)
            case "CClassDef" if node.visibility == "extern" or self._header is not None:
                yield py.Import(str(node.module_name), 0, str(node.class_name), str(node.as_name), line, True)
            case "PyClassDef" | "CClassDef" if node.body is not None:
                yield self._class(node)
            case "CVarDef":
                for each in variables(node):
                    yield from self._variable(node, each)
            case "CDefExtern":
                self._header, self._namespace = str(node.include_file or ""), str(node.namespace or "")
                yield from self.block(node.body)
                self._header, self._namespace = None, ""
            case "CppClass" | "CStructOrUnionDef" if self._header is not None:
                yield self._external(str(node.name), str(node.cname or node.name), line, False)
            case "CppClass" | "CStructOrUnionDef":
                yield py.Assign([py.Name(str(node.name), line)], py.Name("dict", line), line)  # as Cython converts it
            case "CTypeDef":
                given = declared(node.base_type, node.declarator)
                yield py.Assign([py.Name(given.name, line)], self.type(given.type, line) or py.Name("int", line), line)
            case "FusedType":
                first, *others = (
                    self.type(c_type(each), line) or py.Name("int", line) for each in node.types or [node]
                )
                for other in others[:MAX_DEPTH]:
                    first = py.Conditional(py.Opaque(line), first, other)
                yield py.Assign([py.Name(str(node.name), line)], first, line)
            case "CEnumDef":
                names = [py.Name(str(each.name), self.line(each)) for each in (node, *(node.items or ())) if each.name]
                yield from (
                    py.Assign(
                        [each], py.Name("int", line) if each.name == node.name else py.Opaque(each.line), each.line
                    )
                    for each in names
                )

    def _assignment(self, targets: list[Node], value: Node, line: int) -> Lowered:
        lowered, given = list(map(self.expression, targets)), self.expression(value)
        annotation = self.optional(getattr(targets[0], "annotation", None))
        if len(lowered) == 1 and isinstance(name := lowered[0], py.Name) and name.name in self._types:
            yield py.Assign(lowered, self.typed(self._types[name.name], given, line), line)
            return
        yield py.Assign(lowered, given, line, annotation)
        for target in lowered:
            yield from self._retyped(target, line)

    def _retyped(self, target: py.Expression, line: int) -> Lowered:
        """A cast for each typed variable in a target, since whatever is stored in it has its type."""
        for leaf in leaves(target):
            if isinstance(leaf, py.Name) and leaf.name in self._types:
                value = self.typed(self._types[leaf.name], py.Name(leaf.name, line), line)
                yield py.Assign([py.Name(leaf.name, line)], value, line)

    def _handler(self, node: Node) -> py.Handler:
        line, caught = self.line(node), list(map(self.expression, node.pattern or ()))
        kinds = py.Display("tuple", caught, line) if caught[1:] else next(iter(caught), None)
        return py.Handler(kinds, str(getattr(node.target, "name", "")), self.block(node.body), line)

    def _case(self, node: Node) -> py.Branch:
        line, pending, body = self.line(node), [node.pattern], list[py.Statement]()
        for pattern in pending:
            pending += children(pattern)
            captured = [getattr(pattern, "target", None), *(getattr(pattern, "as_targets", None) or ())]
            body += (py.Assign([self.expression(each)], py.Starred(py.Opaque(line)), line) for each in captured if each)
        body += [py.Evaluate(self.expression(node.guard), line)] if node.guard else []
        return py.Branch(py.Opaque(line), [*body, *self.block(node.body)], line)

    def _import(self, node: Node, line: int) -> Lowered:
        if kind(node) == "CImportStat":
            yield py.Import(str(node.module_name), 0, "", str(node.as_name or ""), line, True)
        elif kind(node) == "FromCImportStat":
            for place, name, alias, *_ in node.imported_names:
                level, at = node.relative_level or 0, self.parsed.line(_Placed(place))
                yield py.Import(str(node.module_name), level, str(name), str(alias or ""), at, True)
        else:
            module, level = str(node.module.module_name.value), max(node.module.level or 0, 0)
            for name, target in node.items:
                yield py.Import(module, level, str(name), str(target.name) * (target.name != name), self.line(target))

    def _variable(self, node: Node, given: CythonDeclarator) -> Lowered:
        line = self.line(given.node)
        name = self.name(given.name, line)
        if self._header is not None or (node.visibility == "extern" and self._fields is None):
            c_name = given.c_name if "::" in given.c_name or given.node.cname else f"{self._namespace}::{given.name}"
            yield self._external(given.name, c_name.removeprefix("::"), line, bool(node.overridable))
        elif given.function is not None:
            self.c_only += [] if node.overridable else [f"{self.in_class}.{given.name}"]  # it is defined elsewhere
        elif self._fields is not None:
            if node.visibility in ("public", "readonly"):
                self._fields.append(py.Field(name.name, line, self._condition))
            yield py.Assign(
                [name],
                None,
                line,
                self.type(given.type, line) or py.Name("int" if given.type.is_data else "object", line),
            )
        else:
            if self.type(given.type, line):
                self._types[name.name] = given.type
            unset = py.Opaque(line) if given.type.is_data and not given.type.pointers else py.Starred(py.Opaque(line))
            yield py.Assign([name], self.typed(given.type, self.optional(given.value), line) or unset, line)

    def _external(self, name: str, c_name: str, line: int, is_visible: bool) -> py.Statement:
        return py.Assign([py.Name(name, line)], py.Extern(self._header or "", c_name, line, is_visible), line)

    def _function(self, node: Node, given: CythonDeclarator, is_visible: bool, named: Node = None) -> py.FunctionDef:
        """Lower a function. `named` is the `property` block that gives an accessor its name."""
        name = str(named.name) if named else given.name
        line, end_line = self.parsed.lines_of(named or node, name)[0], self.parsed.lines_of(node, given.name)[1]
        decorators = self._decorators(node)
        parameters = self.parameters(given.function)
        returns = self.type(given.type, line) or self.optional(getattr(node, "return_type_annotation", None))
        outer = self._types, self._fields
        typed = (each for each in map(parameter, given.function.args) if self.type(each.type, line))
        self._types, self._fields = {each.name: each.type for each in typed}, None
        function = py.Function(parameters, returns, self.block(node.body), self.parsed.header(node))
        self._types, self._fields = outer
        compiled = self._compiled(named or node, is_visible, decorators)
        compiled.function = function
        span = self._offsets[line - 1], self._offsets[max(end_line, line)]
        return py.FunctionDef(name, decorators, line, max(end_line, line), *span, self.in_class, compiled)

    def _property(self, node: Node) -> Lowered:
        for each in sorted(
            (each for each in flattened(node.body) if kind(each) == "Def"), key=lambda each: each.name != "__get__"
        ):
            made = self._function(each, CythonDeclarator(str(each.name), "", CType(), each, function=each), True, node)
            decorator: py.Expression = py.Name("property", made.line)
            if each.name in _ACCESSORS:
                decorator = py.Attribute(py.Name(made.name, made.line), _ACCESSORS[each.name], made.line)
            made.decorators = [decorator]
            yield made

    def _class(self, node: Node) -> py.ClassDef:
        is_extension = kind(node) == "CClassDef"
        name = str(node.class_name if is_extension else node.name)
        decorators, bases = self._decorators(node), self.positional(node.bases) if node.bases else []
        if metaclass := getattr(node, "metaclass", None):
            bases += (
                [py.Argument(self.expression(metaclass), "metaclass")]
                if kind(metaclass) in ("Name", "Attribute")
                else []
            )
        outer = self.in_class, self._types, self._fields
        self.in_class, self._types, self._fields = name, {}, [] if is_extension else None
        body, compiled = self.block(node.body), self._compiled(node, True, decorators)
        compiled.fields = self._fields
        if self._fields is not None and any(head(each)[0] == "dataclass" for each in decorators):
            typed = (
                each.targets[0]
                for each in body
                if isinstance(each, py.Assign) and each.annotation and not each.is_static
            )
            self._fields += (py.Field(dotted(each), head(each)[1], self._condition) for each in typed)
        self.in_class, self._types, self._fields = outer
        return py.ClassDef(name, decorators, bases, body, *self.parsed.lines_of(node, name), self.in_class, compiled)

    def _decorators(self, node: Node) -> list[py.Expression]:
        return [self.expression(each.decorator) for each in getattr(node, "decorators", None) or ()]

    def _compiled(self, node: Node, is_visible: bool, decorators: list[py.Expression]) -> py.Compiled:
        doc = str(getattr(node.doc, "value", node.doc) or "")[:_MAX_DOC].encode(errors="replace").decode()
        return py.Compiled(is_visible and _HIDING.isdisjoint(map(dotted, decorators)), self._condition, doc)


class _Placed:
    """A position where the parser gives no node."""

    def __init__(self, pos: object) -> None:
        self.pos = pos
