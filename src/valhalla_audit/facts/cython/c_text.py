"""Write the body of a Cython function as the C++ that handles memory alike, on the same lines.

Cython manages Python's objects itself, so whatever makes or changes one becomes a call of a function that is not known.
"""

import re
from collections.abc import Iterator, Mapping, Set

from valhalla_audit.facts.cython.declarators import CType, c_type, declared, variables
from valhalla_audit.facts.cython.parsing import UNREAD, Node, Parsed, children, flattened, kind
from valhalla_audit.facts.python.expressions import MAX_DEPTH
from valhalla_audit.syntax.parsing import keywords
from valhalla_audit.syntax.snippet import mark

OBJECT = "python_object"

_PYTHON = "python_code"
_NOT_UNDERSTOOD = "@"
_MAX_LENGTH = 2**20  # of one block: each `finally` is written again wherever its `try` is left
_KEYWORDS = (
    keywords() - {"NULL", "size_t", "ssize_t", "ptrdiff_t"} - {each for each in keywords() if each.endswith("_t")}
)
_MEMORY = re.compile(r"PyMem_\w+|PyObject_(?:Malloc|Calloc|Realloc|Free)")
_COPYING = re.compile(r"Py(?:Bytes|ByteArray|Unicode|Long|String)_(?:From|Decode)\w*|bytes|str|print|range|prange")
_TEXTS = (("bytes",), ("str",), ("unicode",), ("bytearray",))
_SIGNS = {"is": "==", "is_not": "!=", "and": "&&", "or": "||", "//": "/", "**": "*", "@": "*", "<>": "!="}
_DEFINITIONS = ("Def", "CFuncDef", "PyClassDef", "CClassDef")


def identifier(name: str) -> str:
    return f"{name}_" if name in _KEYWORDS else name


def spelled(of: CType) -> str:
    if not of.path:
        return OBJECT
    arguments = [spelled(each) for each in of.arguments if each.path]
    listed = f"<{', '.join(arguments)}>" if arguments and of.path[-1] != "ndarray" else ""
    return of.path[-1] + listed + "*" * of.pointers


class BodyWriter:
    """Writes the C++ text of one body.

    `names` gives the C names of what the file has renamed, and `modules` are those that it has cimported. `types` are
    those of the parameters, of which `this` is the receiver. `gives_object` is false for a C result.
    """

    def __init__(
        self,
        parsed: Parsed,
        names: Mapping[str, str],
        modules: Set[str],
        types: dict[str, CType],
        this: str = "",
        gives_object: bool = True,
    ) -> None:
        self._parsed = parsed
        self._names = names
        self._modules = modules
        self._types = types
        self._this = this
        self._gives_object = gives_object
        self._finals: list[Node] = []  # the `finally` blocks that are open, with None for each loop
        self._depth = 0

    def function(self, body: Node, line: int, end_line: int) -> str:
        """A function's body. Its locals are declared first, since in Cython they last to the end of the function."""
        statements = list(_nested(body))
        shared = {str(name) for each in statements if kind(each) in ("Global", "Nonlocal") for name in each.names}
        fresh = {
            name: of
            for name, of in reversed(list(_locals(statements)))
            if name not in {*shared, *self._types, self._this}
        }
        fresh |= {given.name: given.type for each in statements if kind(each) == "CVarDef" for given in variables(each)}
        arrays = {
            given.name for each in statements if kind(each) == "CVarDef" for given in variables(each) if given.is_array
        }
        self._types |= fresh
        plain = {name: spelled(of).removesuffix("*" * (name in arrays)) for name, of in fresh.items()}
        declarations = "".join(f"{of} {identifier(name)}{'[1]' * (name in arrays)};" for name, of in plain.items())
        return f"{mark(line)}{{{declarations}{self.block(body)}{mark(end_line)}}}"

    def block(self, node: Node) -> str:
        self._depth += 1
        is_cut = self._depth > MAX_DEPTH
        text = "".join(
            mark(self._parsed.line(each)) + self._statement(each) for each in (() if is_cut else flattened(node))
        )
        self._depth -= 1
        return f"{_NOT_UNDERSTOOD};" if is_cut or len(text) > _MAX_LENGTH else text

    def _statement(self, node: Node) -> str:
        of, block = self._expression, self.block
        match what := kind(node):
            case "CVarDef":
                given = (each for each in variables(node) if each.value is not None)
                return "".join(f"{identifier(each.name)} = {of(each.value)};" for each in given)
            case "SingleAssignment" if kind(node.rhs) != "Import":
                return self._assignment(node.lhs, node.rhs)
            case "CascadedAssignment":
                return " = ".join(map(of, (*node.lhs_list, node.rhs))) + ";"
            case "InPlaceAssignment":
                return f"{of(node.lhs)} {_SIGNS.get(node.operator, node.operator)}= {of(node.rhs)};"
            case "ExprStat" if kind(node.expr) not in ("Name", "Unicode", "String"):
                return f"{of(node.expr)};"
            case "ReturnStat":
                return self._return(node)
            case "RaiseStat" | "ReraiseStat":
                return "throw python_exception();"
            case "BreakStat" | "ContinueStat":
                loop = max((at for at, each in enumerate(self._finals) if each is None), default=0)
                return f"{{{self._leaving(loop)}{mark(self._parsed.line(node))}{what.removesuffix('Stat').lower()};}}"
            case "DelStat":
                return "".join(f"delete {of(each)};" for each in node.args if self._is_pointer(each))
            case "AssertStat":
                return f"if (!({of(node.condition)})) abort();"
            case "IfStat":
                clauses = (
                    f"{mark(self._parsed.line(each))}if ({of(each.condition)}) {{{block(each.body)}}}"
                    for each in node.if_clauses
                )
                return " else ".join(clauses) + (f" else {{{block(node.else_clause)}}}" if node.else_clause else "")
            case "Match":
                return " else ".join(
                    f"if ({_PYTHON}()) {{{block(getattr(each, 'body', None))}}}" for each in node.cases
                )
            case "WhileStat" | "ForInStat" | "AsyncForStat" | "ForFromStat":
                return self._loop(node)
            case "TryExceptStat":
                handlers = [block(each.body) for each in node.except_clauses]
                chosen = "".join(f"if ({_PYTHON}()) {{{each}}} else " for each in handlers[:-1])
                tried = block(node.body) + block(node.else_clause)
                return f"try {{{tried}}} catch (...) {{{chosen}{{{''.join(handlers[-1:])}}}}}"
            case "TryFinallyStat":
                self._finals.append(node.finally_clause)
                body = block(node.body)
                self._finals.pop()
                final = block(node.finally_clause)
                return f"try {{{body}}} catch (...) {{{final}throw;}}{final}"
            case "WithStat":
                return f"{of(node.manager)};{{{block(node.body)}}}"
            case "GILStat" | "CompilerDirectives":
                return f"{{{block(node.body)}}}"
            case "Def" if self._depth > 1 or self._types:  # a closure may do anything with the locals that it names
                return self._unknown([node.body]) + ";"
        return ""

    def _assignment(self, target: Node, value: Node) -> str:
        of = self._expression
        if kind(target) in ("Tuple", "List"):
            parts = [each for each in target.args if kind(each) != "StarredUnpacking"]
            return f"{self._unknown([target, value])};" + "".join(f"{of(each)} = {_PYTHON}();" for each in parts)
        if kind(target) == "SliceIndex" or (self._is_text(value) and self._holds_object(target)):
            return f"{of(value)};"
        return f"{of(target)} = {of(value)};"

    def _return(self, node: Node) -> str:
        value = "" if node.value is None else self._expression(node.value)
        if self._gives_object and node.value is not None and self._is_text(node.value):
            value = _copied([value])
        if not any(self._finals):
            return f"return {value};"
        kept = f"auto result_ = {value};" if value else ""
        return f"{{{kept}{self._leaving(0)}{mark(self._parsed.line(node))}return {'result_' * bool(value)};}}"

    def _leaving(self, outermost: int) -> str:
        """The `finally` blocks that a jump runs on its way."""
        opened, text = self._finals, ""
        for at in reversed(range(outermost, len(opened))):
            self._finals = opened[:at]
            text += self.block(opened[at]) if len(text) < _MAX_LENGTH and at < 8 else f"{_NOT_UNDERSTOOD};"
        self._finals = opened
        return text

    def _loop(self, node: Node) -> str:
        of = self._expression
        if kind(node) == "WhileStat":
            head = f"while ({of(node.condition)})"
        elif kind(node) == "ForFromStat":
            counter, step = of(node.target), "++" if "<" in node.relation2 else "--"
            head = f"for ({counter} = {of(node.bound1)}; {counter} {node.relation2} {of(node.bound2)}; {step}{counter})"
        elif bounds := _range(node):
            counter, start = of(node.target), of(bounds[0]) if bounds[1:] else "0"
            head = f"for ({counter} = {start}; {counter} < {of(bounds[-1])}; ++{counter})"
        else:
            stored = f"{of(node.target)} = " * (kind(node.target) == "Name")
            head = f"while (({stored}{self._unknown([node.iterator.sequence])}))"
        self._finals.append(None)
        body = self.block(node.body)
        self._finals.pop()
        if node.else_clause is None:
            return f"{head} {{{body}}}"
        return f"{head} {{{body}}}{_NOT_UNDERSTOOD};{self.block(node.else_clause)}"

    def _is_pointer(self, node: Node) -> bool:
        """Whether `del` frees what a node holds. A field's type is not known here, so it is taken for a pointer."""
        return kind(node) == "Attribute" or (kind(node) == "Name" and self._types.get(node.name, CType()).pointers > 0)

    def _is_text(self, node: Node) -> bool:
        """Whether it is a C string, which is copied when it becomes an object."""
        of = self._types.get(node.name, CType()) if kind(node) == "Name" else CType()
        return of.path == ("char",) and of.pointers == 1

    def _holds_object(self, node: Node) -> bool:
        return kind(node) == "Name" and self._types.get(node.name, CType()).path in _TEXTS

    def _expression(self, node: Node) -> str:
        if self._depth > MAX_DEPTH:
            return _NOT_UNDERSTOOD
        self._depth += 1
        text = self._written(node)
        self._depth -= 1
        return text

    def _written(self, node: Node) -> str:
        of = self._expression
        match what := kind(node):
            case "Name":
                name = str(node.name)
                return (
                    "this"
                    if name == self._this
                    else identifier(name if name in self._types else self._names.get(name, name))
                )
            case "Attribute" if self._is_module(node.obj):
                return identifier(str(node.attribute))
            case "Attribute":
                return f"{of(node.obj)}->{identifier(str(node.attribute))}"
            case "SimpleCall":
                return self._call(node)
            case "Typecast":
                to = declared(node.base_type, node.declarator).type
                if to.path in _TEXTS:
                    return _copied([of(node.operand)])
                return f"(({spelled(to)}){of(node.operand)})" if to.pointers or to.is_data else f"({of(node.operand)})"
            case "Index" if kind(node.index) not in ("Tuple", "Slice"):
                return f"{of(node.base)}[{of(node.index)}]"
            case "SliceIndex":
                return _copied([of(each) for each in children(node)])
            case "Null" | "None":
                return "nullptr" if what == "Null" else "python_none"
            case "Bool":
                return str(bool(node.value)).lower()
            case "Int" | "Float":
                return re.sub(r"^0[oO]", "0", str(node.value).replace("_", ""))
            case "Char" | "Imag":
                return "1"
            case "Unicode" | "Bytes" | "String" | "IdentifierString":
                return "python_text"
            case "SizeofType":
                return f"sizeof({spelled(declared(node.base_type, node.declarator).type)})"
            case "SizeofVar":
                return f"sizeof({node.operand.attribute if kind(node.operand) == 'Attribute' else of(node.operand)})"
            case "Ampersand" | "Not" | "UnaryMinus" | "UnaryPlus" | "Tilde":
                return f"({'&' if what == 'Ampersand' else node.operator}{of(node.operand)})"
            case "CondExpr":
                test = node.condition if hasattr(node, "condition") else node.test
                return f"({of(test)} ? {of(node.true_val)} : {of(node.false_val)})"
            case "AssignmentExpression":
                return f"({of(node.assignment.lhs)} = {of(node.assignment.rhs)})"
        sign = str(getattr(node, "operator", "in"))
        if hasattr(node, "operand2") and getattr(node, "cascade", None) is None and sign not in ("in", "not_in"):
            return f"({of(node.operand1)} {_SIGNS.get(sign, sign)} {of(node.operand2)})"
        return self._unknown([node])

    def _call(self, node: Node) -> str:
        callee, arguments = node.function, list(map(self._expression, node.args))
        here = mark(self._parsed.line(node))
        if kind(callee) == "NewExpr":
            return f"({here}new {spelled(c_type(callee.cppclass))}({', '.join(arguments)}))"
        if kind(callee) == "Attribute" and callee.attribute in ("__new__", "decode"):
            return _copied([self._expression(callee.obj)] * (callee.attribute == "decode"))
        name = self._expression(callee)
        if name == UNREAD:
            return _NOT_UNDERSTOOD
        if name in ("deref", "dereference") and arguments:
            return f"(*{arguments[0]})"
        if name == "len" and any(map(self._is_text, node.args)):
            name = "strlen"
        if _COPYING.fullmatch(name):
            return _copied(arguments)
        is_managed = name.startswith(("Py", "_Py")) and not _MEMORY.fullmatch(name)
        is_plain = kind(callee) in ("Name", "Attribute") and not is_managed
        return f"{here}{name if is_plain else _PYTHON}({', '.join(arguments)})"

    def _is_module(self, node: Node) -> bool:
        while kind(node) == "Attribute":
            node = node.obj
        return kind(node) == "Name" and node.name in self._modules and node.name not in self._types

    def _unknown(self, nodes: list[Node]) -> str:
        """A call of an unknown function, which is given the calls and the variables in some code."""
        found = []
        for node in (pending := list(nodes)):
            if kind(node) in ("Name", "Attribute", "SimpleCall", "Ampersand"):
                found.append(self._expression(node))
            else:
                pending += children(node) or [
                    getattr(node, part) for part in ("loop", "result_expr") if getattr(node, part, None)
                ]
        return f"{_PYTHON}({', '.join(dict.fromkeys(found))})"


def _copied(arguments: list[str]) -> str:
    """An expression for a Python object that copies what the arguments hold, and keeps none of them."""
    return f"({', '.join([*(f'(void){each}' for each in arguments), f'{_PYTHON}()'])})"


def _range(loop: Node) -> list[Node]:
    """The bounds of a loop that counts upwards by one."""
    over = loop.iterator.sequence
    is_range = kind(over) == "SimpleCall" and getattr(over.function, "name", "") in ("range", "xrange", "prange")
    return over.args if is_range and kind(loop.target) == "Name" and len(over.args) < 3 else []


def _nested(body: Node) -> Iterator[Node]:
    """The statements of one scope, at any depth."""
    for node in (pending := list(flattened(body))):
        yield node
        if kind(node) not in _DEFINITIONS:
            pending += (each for each in children(node) if not hasattr(each, "subexprs"))


def _locals(statements: list[Node]) -> Iterator[tuple[str, CType]]:
    """The names that are assigned, each with the type that Cython would infer from a cast, a `new` or a `__new__`."""
    for node in statements:
        value: Node = getattr(node, "rhs", None)
        of = CType()
        callee = value.function if kind(value) == "SimpleCall" else None
        if kind(value) == "Typecast":
            of = declared(value.base_type, value.declarator).type
        elif callee is not None and kind(callee) == "NewExpr":
            made = c_type(callee.cppclass)
            of = CType(made.path, made.arguments, 1)
        elif callee is not None and kind(callee) == "Attribute" and callee.attribute == "__new__":
            of = c_type(callee.obj)
        pending: list[Node] = [
            getattr(node, "lhs", None),
            getattr(node, "target", None),
            *(getattr(node, "lhs_list", None) or ()),
        ]
        for target in pending:
            pending += target.args if kind(target) in ("Tuple", "List") else []
            if kind(target) == "Name":
                yield str(target.name), of
