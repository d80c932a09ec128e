"""Lower Cython's expressions to Python's schema."""

from typing import Literal

from valhalla_audit.facts.cython.declarators import CType, c_type, declared, parameter
from valhalla_audit.facts.cython.parsing import Node, Parsed, children, flattened, kind
from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.expressions import MAX_DEPTH, MAX_STRING
from valhalla_audit.facts.python.mangling import mangled

# What Python 2 had, and Cython still knows.
_BUILTINS = {"xrange": "range", "unicode": "str", "basestring": "str", "long": "int", "unichr": "chr"}
_SAME_OBJECT = frozenset({"deref", "dereference", "move", "address"})
_DISPLAYS: dict[str, Literal["list", "tuple", "set"]] = {"List": "list", "Tuple": "tuple", "Set": "set"}
_DATA = frozenset({"Bytes", "Char", "Float", "Imag", "Ellipsis", "SizeofType", "SizeofVar"})


class ExpressionLowering:
    """Lowers expressions, taking a pointer for what it points to. `in_class` is the class that mangles names."""

    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self.line = parsed.line
        self.in_class = ""
        self.depth = 0

    def name(self, written: str, line: int) -> py.Name:
        stored = mangled(written, self.in_class)
        return py.Name(stored, line, written) if stored != written else py.Name(written, line)

    def type(self, of: CType, line: int) -> py.Expression | None:
        """The class of the object that a variable of a type holds or points to; None where it has none."""
        of = of.held
        if of.is_data or not of.path:
            return None
        found: py.Expression = py.Name(_BUILTINS.get(of.path[0], of.path[0]), line)
        for part in of.path[1:]:
            found = py.Attribute(found, part, line)
        return found

    def typed(self, of: CType, value: py.Expression | None, line: int) -> py.Expression | None:
        return py.Cast(named, value, line) if (named := self.type(of, line)) else value

    def optional(self, node: Node) -> py.Expression | None:
        return None if node is None else self.expression(node)

    def expression(self, node: Node) -> py.Expression:
        if self.depth >= MAX_DEPTH:
            return py.Opaque(self.line(node), cut=True)
        self.depth += 1
        lowered = self._expression(node, self.line(node))
        self.depth -= 1
        return lowered

    def _expression(self, node: Node, line: int) -> py.Expression:
        of = self.expression
        match what := kind(node):
            case "Name":
                written = str(node.name)
                return py.Name(_BUILTINS[written], line, written) if written in _BUILTINS else self.name(written, line)
            case "Attribute":
                name = self.name(str(node.attribute), line)
                return py.Attribute(of(node.obj), name.name, line, name.written)
            case "SimpleCall" if kind(node.function) == "Name" and node.function.name in _SAME_OBJECT and node.args:
                return of(node.args[0])
            case "SimpleCall":
                return py.Call(of(node.function), [py.Argument(of(each)) for each in node.args], line)
            case "GeneralCall":
                arguments = [*self.positional(node.positional_args), *self.keywords(node.keyword_args)]
                return py.Call(of(node.function), arguments, line)
            case "NewExpr":
                return self.type(c_type(node.cppclass), line) or py.Name("int", line)
            case "Typecast":
                operand = of(node.operand)
                return self.typed(declared(node.base_type, node.declarator).type, operand, line) or operand
            case "Ampersand":
                return of(node.operand)
            case "Annotation":
                return of(node.expr)
            case "None" | "Null":
                return py.Constant(None) if what == "None" else py.Opaque(line)
            case "Bool":
                return py.Constant(bool(node.value))
            case "Int":
                return (
                    py.Constant(int(node.value)) if node.value.isdecimal() and len(node.value) < 18 else py.Opaque(line)
                )
            case "Unicode" | "IdentifierString" | "String":
                text = str(node.value)
                return py.Constant(text) if len(text) <= MAX_STRING and text.isprintable() else py.Opaque(line)
            case "JoinedStr":
                return py.Operation(
                    "f",
                    [
                        of(getattr(each, "value", each) if kind(each) == "FormattedValue" else each)
                        for each in node.values
                    ],
                    line,
                )
            case "Index":
                return py.Subscript(of(node.base), of(node.index), line)
            case "SliceIndex":
                bounds = [self.optional(each) or py.Constant(None) for each in (node.start, node.stop)]
                return py.Subscript(of(node.base), py.Operation(":", bounds, line), line)
            case "Slice":
                return py.Operation(":", [of(node.start), of(node.stop), of(node.step)], line)
            case "List" | "Tuple" | "Set":
                return py.Display(_DISPLAYS[what], list(map(of, node.args)), line)
            case "Dict":
                return py.Dictionary([(of(each.key), of(each.value)) for each in node.key_value_pairs], line)
            case "MergedDict":
                return py.Dictionary([(None, of(each)) for each in node.keyword_args], line)
            case "StarredUnpacking":
                return py.Starred(of(node.target))
            case "CondExpr":
                test = node.condition if hasattr(node, "condition") else node.test
                return py.Conditional(of(test), of(node.true_val), of(node.false_val))
            case "Comprehension" | "GeneratorExpression":
                return self._comprehension(node.loop, line)
            case "Lambda":
                body = of(node.result_expr)
                return py.Lambda(self.parameters(node), body, line, max(line, self.line(node.result_expr)))
            case "AssignmentExpression":
                return py.Walrus(self.name(str(node.assignment.lhs.name), line), of(node.assignment.rhs))
            case "YieldExpr" | "YieldFromExpr":
                return py.Yield(self.optional(node.arg) or py.Opaque(line), what == "YieldFromExpr", line)
            case "AwaitExpr":
                return py.Operation("await", [of(node.arg)], line)
            case "Not":
                return py.Operation("not", [of(node.operand)], line)
            case "PrimaryCmp" if node.cascade is None:
                return py.Operation(node.operator.replace("_", " "), [of(node.operand1), of(node.operand2)], line)
        if what in _DATA:
            return py.Opaque(line)
        sign = getattr(node, "operator", "") if what != "PrimaryCmp" else ""
        return py.Operation(str(sign or what), list(map(of, children(node))), line)

    def positional(self, node: Node) -> list[py.Argument]:
        match kind(node):
            case "Tuple":
                return [py.Argument(self.expression(each)) for each in node.args]
            case "Add":
                return [*self.positional(node.operand1), *self.positional(node.operand2)]
        return [py.Argument(self.expression(getattr(node, "arg", node)), "*")]

    def keywords(self, node: Node) -> list[py.Argument]:
        if node is None:
            return []
        if kind(node) == "MergedDict":
            return [argument for each in node.keyword_args for argument in self.keywords(each)]
        if kind(node) == "Dict" and all(kind(each.key) == "IdentifierString" for each in node.key_value_pairs):
            return [py.Argument(self.expression(each.value), str(each.key.value)) for each in node.key_value_pairs]
        return [py.Argument(self.expression(node), "**")]

    def parameters(self, node: Node) -> list[py.Parameter]:
        """The parameters of a `def`, a lambda, or the declarator of a C function."""
        found = []
        for each in node.args:
            given, line = parameter(each), self.line(each)
            annotation = self.type(given.type, line) or self.optional(each.annotation)
            name = self.name(given.name, line).name
            how: Literal["keyword", "positional"] = "keyword" if each.kw_only else "positional"
            found.append(py.Parameter(name, how, line, self.optional(given.value), annotation))
        if star := getattr(node, "star_arg", None):
            at = sum(each.kind == "positional" for each in found)
            found.insert(at, py.Parameter(str(star.name), "*", self.line(star)))
        if star := getattr(node, "starstar_arg", None):
            found.append(py.Parameter(str(star.name), "**", self.line(star)))
        return found

    def _comprehension(self, node: Node, line: int) -> py.Expression:
        """Lower a comprehension, which the parser gives as the loops that would run it."""
        clauses: list[py.Clause] = []
        while kind(node) in ("ForInStat", "AsyncForStat", "ForFromStat", "IfStat"):
            if kind(node) == "IfStat":
                node = node.if_clauses[0]
                clauses[-1].tests.append(self.expression(node.condition))
            else:
                clauses.append(py.Clause(self.expression(node.target), self.iterated(node), []))
            node = next(flattened(node.body))
        if kind(node) == "DictComprehensionAppend":
            key, value = map(self.expression, children(getattr(node, "dict_item", node)))
            return py.Comprehension(key, value, clauses, line)
        return py.Comprehension(
            None, self.expression(node.expr.arg if kind(node) == "ExprStat" else node.expr), clauses, line
        )

    def iterated(self, loop: Node) -> py.Expression:
        if kind(loop) == "ForFromStat":
            return py.Operation("range", [self.expression(loop.bound1), self.expression(loop.bound2)], self.line(loop))
        return self.expression(loop.iterator.sequence)
