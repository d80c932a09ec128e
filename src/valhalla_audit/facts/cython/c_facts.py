"""What a Cython file declares, as the C++ facts from which its allocations are judged."""

from collections.abc import Sequence

from valhalla_audit.facts.cpp.schema import (
    CYTHON,
    LONG_FUNCTION,
    Alias,
    Class,
    CppFacts,
    Function,
    Span,
    Trait,
    Variable,
)
from valhalla_audit.facts.cython.c_text import BodyWriter, identifier, spelled
from valhalla_audit.facts.cython.declarators import CType, CythonDeclarator, declared, parameter, variables
from valhalla_audit.facts.cython.parsing import Node, Parsed, flattened, kind
from valhalla_audit.model.coverage import Gap
from valhalla_audit.syntax.directives import ConditionLayout

_MODULE = "__module__"  # the function that stands for the statements at the top of a file


class CythonDeclarations:
    """Builds a Cython file's C++ `facts`, and lists the `headers` that it names.

    `offsets` has the offset at which each line of the file starts, and then its length.
    """

    def __init__(self, parsed: Parsed, offsets: Sequence[int]) -> None:
        self.facts = CppFacts(ConditionLayout(), [], [])
        self.headers: list[str] = []
        self._parsed = parsed
        self._offsets = offsets
        self._names: dict[str, str] = {}
        self._modules: set[str] = set()
        statements = list(flattened(parsed.body))
        for node in statements:
            self._note_names(node)
        self._module(statements)
        for node in statements:
            self._declaration(node, "")

    def _note_names(self, node: Node) -> None:
        match kind(node):
            case "CImportStat":
                self._modules.add(str(node.as_name or node.module_name.partition(".")[0]))
            case "FromCImportStat":
                self._names |= {str(alias): str(name) for _, name, alias, *_ in node.imported_names if alias}
                if node.module_name in ("", "libc", "cpython", "posix"):
                    self._modules.update(str(alias or name) for _, name, alias, *_ in node.imported_names)
            case "CDefExtern":
                self.headers += [str(node.include_file)] if node.include_file else []
                if "{" in (node.verbatim_include or ""):
                    line = self._parsed.line(node)
                    self._parsed.gaps.add(Gap(line, line, "the C code in this block's docstring is not read"))
                for each in flattened(node.body):
                    for given in variables(each) if kind(each) == "CVarDef" else ():
                        self._names[given.name] = given.c_name
                    if kind(each) == "CppClass" and each.cname:
                        self._alias(str(each.name), f"::{each.cname}", each)
                self._names = {
                    name: meant for name, meant in self._names.items() if meant.replace("::", "").isidentifier()
                }

    def _module(self, statements: list[Node]) -> None:
        code = BodyWriter(self._parsed, self._names, self._modules, {}).block(
            [each for each in statements if kind(each) != "Def"]
        )
        if "(" in code:
            last, span = len(self._offsets) - 1, Span(0, self._offsets[-1], 1)
            function = Function(_MODULE, (CYTHON,), 1, last, Trait.LOCAL, "", (), "void", "()", (), span)
            function.code = f"{{{code}}}"
            self.facts.functions.append(function)

    def _declaration(self, node: Node, owner: str) -> None:
        scope = (CYTHON, owner) if owner else (CYTHON,)
        member = int(Trait.MEMBER) * bool(owner)
        match kind(node):
            case "Def":
                self._function(node, CythonDeclarator(str(node.name), "", CType(), node, function=node), owner)
            case "CFuncDef" if (given := declared(node.base_type, node.declarator)).function is not None:
                self._function(node, given, owner)
            case "Property":
                for each in flattened(node.body):
                    self._declaration(each, owner)
            case "CVarDef":
                for given in variables(node):
                    name, at = identifier(given.name), self._parsed.line(given.node)
                    if given.function is None:
                        self.facts.variables.append(
                            Variable(name, scope, at, at, member or int(Trait.LOCAL), "", (), spelled(given.type), None)
                        )
                    elif not owner and node.visibility != "extern":
                        listed = _listed(list(map(parameter, given.function.args)))
                        self.facts.functions.append(
                            Function(name, scope, at, at, 0, "", (), spelled(given.type), listed, (), None)
                        )
            case "CTypeDef":
                given = declared(node.base_type, node.declarator)
                self._alias(given.name, spelled(given.type), node)
            case "CStructOrUnionDef" if node.attributes is not None and not owner:
                self._class(node, str(node.name), node.attributes, (), 0)
            case "CClassDef" | "PyClassDef" if (
                node.body is not None and not owner and getattr(node, "visibility", "") != "extern"
            ):
                named = (
                    getattr(each, "name", None) or getattr(each, "attribute", None)
                    for each in getattr(node.bases, "args", ())
                )
                name = str(getattr(node, "class_name", None) or node.name)
                self._class(node, name, node.body, tuple(map(str, filter(None, named))), Trait.MANAGED)
            case "IfStat":
                for each in flattened([*(clause.body for clause in node.if_clauses), node.else_clause]):
                    self._declaration(each, owner)

    def _alias(self, name: str, target: str, node: Node) -> None:
        line = self._parsed.line(node)
        self.facts.aliases.append(Alias(name, (CYTHON,), line, line, 0, "", target, ()))

    def _class(self, node: Node, name: str, body: Node, bases: tuple[str, ...], traits: int) -> None:
        known = len(self.facts.variables)
        for each in flattened(body):
            self._declaration(each, name)
        traits |= Trait.REPEATED * (len(self.facts.variables) == known)
        self.facts.classes.append(
            Class(name, (CYTHON,), *self._parsed.lines_of(node, name), int(traits), "", (), bases, ())
        )

    def _function(self, node: Node, given: CythonDeclarator, owner: str) -> None:
        """Record a function. A method counts as defined outside its class, whose fields may be in another file."""
        line, end_line = self._parsed.lines_of(node, given.name)
        decorators = {getattr(each.decorator, "name", "") for each in getattr(node, "decorators", None) or ()}
        parameters, this = list(map(parameter, given.function.args)), ""
        if owner and parameters and decorators.isdisjoint(("staticmethod", "classmethod")):
            this = parameters.pop(0).name
        types = {each.name: each.type for each in parameters}
        body = BodyWriter(
            self._parsed, self._names, self._modules, types, this, not (given.type.pointers or given.type.is_data)
        )
        name = (
            {"__cinit__": owner, "__dealloc__": f"~{owner}"}.get(given.name, identifier(given.name))
            if owner
            else identifier(given.name)
        )
        traits = Trait.VIRTUAL if this and name != owner else Trait.STATIC if owner and not this else 0
        function = Function(
            name, (CYTHON,), line, end_line, int(traits), "", (owner,) * bool(owner),
            spelled(given.type) if name.lstrip("~") != owner else "", _listed(parameters), (),
            Span(self._offsets[line - 1], self._offsets[end_line], line), length=min(end_line - line, LONG_FUNCTION),
        )  # fmt: skip
        function.code = body.function(node.body, line, end_line)
        self.facts.functions.append(function)


def _listed(parameters: Sequence[CythonDeclarator]) -> str:
    listed = (f"{spelled(each.type)} {identifier(each.name)}{' = 0' * (each.value is not None)}" for each in parameters)
    return f"({', '.join(listed)})"
