"""Walk the parsed outline of a file, and record what it declares."""

import re
import zlib
from itertools import islice

from msgspec import Struct, structs
from tree_sitter import Node

from valhalla_audit.facts.cpp.declarators import Declarator, declarator, text, type_text
from valhalla_audit.facts.cpp.schema import (
    LONG_FUNCTION,
    MAX_ARGUMENT,
    Alias,
    Class,
    CppFacts,
    Enum,
    Enumerator,
    Function,
    MacroUse,
    Scope,
    Span,
    Trait,
    Variable,
)
from valhalla_audit.facts.cpp.spelling import parameters, split, type_name
from valhalla_audit.syntax.masking import OWN_OBJECT
from valhalla_audit.syntax.outline import USE, Outline
from valhalla_audit.syntax.snippet import Literals, arguments

_CLASSES = ("class_specifier", "struct_specifier", "union_specifier")
_INHERITED = Trait.LOCAL | Trait.EXTERN_C
_WORD_TRAITS = {
    b"virtual": Trait.VIRTUAL, b"override": Trait.VIRTUAL, b"final": Trait.VIRTUAL | Trait.FINAL,
    b"static": Trait.STATIC, b"extern": Trait.EXTERN, b"explicit": Trait.EXPLICIT,
}  # fmt: skip
_TRAIT_NODES = frozenset({"virtual", "virtual_specifier", "storage_class_specifier", "explicit_function_specifier"})
_PART_TRAITS = {
    "default_method_clause": Trait.DEFAULTED, "delete_method_clause": Trait.DEFAULTED,
    "pure_virtual_clause": Trait.PURE, "number_literal": Trait.PURE,
}  # fmt: skip
_STATIC, _MEMBER = Trait.STATIC, Trait.MEMBER
_USE = USE.decode()
_KERNEL = re.compile(rb"\b__global__\b|\[\[[^\]]*\bkernel\b|\bkernel\s+void\b")  # CUDA's and HIP's word, then Metal's
_NAMES = frozenset({"identifier", "field_identifier", "type_identifier"})
_WRITTEN_LINE = re.compile(rb"\n[^\S\n]*\S")
_CONSTANT = re.compile(rb"\bk[A-Z]")

_Parts = dict[str, Node]  # a node's children by their kind


class _Around(Struct, frozen=True):
    scope: Scope = ()
    traits: int = 0
    template: tuple[str, ...] = ()
    pack: str = ""


def _line(node: Node) -> int:
    return node.start_point[0] + 1


def _end_line(node: Node) -> int:
    return node.end_point[0] + 1


def _traits(node: Node, parts: _Parts) -> int:
    traits = 0
    for kind in _PART_TRAITS.keys() & parts.keys():
        traits |= _PART_TRAITS[kind]
    for child in () if _TRAIT_NODES.isdisjoint(parts) else node.children:
        if child.type in _TRAIT_NODES:
            traits |= _WORD_TRAITS.get(child.text or b"", 0)
    return traits


def _qualified(node: Node) -> tuple[Scope, str, int]:
    """The qualifier, the name, and the line of the name."""
    if node.type in _NAMES:
        return (), text(node), _line(node)
    spelled = text(node)
    while node.type == "qualified_identifier" and (inner := node.child_by_field_name("name")):
        node = inner
    if node.type == "operator_cast":
        spelled = spelled.partition("(")[0]
    names = [part.name for part in type_name(spelled).parts] or [spelled]
    return tuple(names[:-1]), names[-1], _line(node)


class Declarations:
    """Adds the declarations of an outline to `facts`.

    `source` is the file's text, and `code` the same without comments, literals and directives.
    """

    def __init__(self, facts: CppFacts, outline: Outline, source: bytes, code: bytes) -> None:
        self._facts = facts
        self._outline = outline
        self._source = source
        self._code = code
        self._dialect = 0 if b"__aicore__" in code else Trait.CUDA
        self._has_kernels = b"__global__" in code or b"[[kernel" in code or b"kernel void" in code

    def read(self, root: Node) -> None:
        self._each(root, _Around())

    def _each(self, parent: Node, around: _Around) -> None:
        for node in parent.named_children:
            self._one(node, around)

    def _one(self, node: Node, around: _Around) -> None:
        kind = node.type
        if kind in ("function_definition", "declaration", "field_declaration"):
            self._declaration(node, around)
        elif kind in _CLASSES or kind == "enum_specifier":
            self._type(node, around, "")
        elif kind == "namespace_definition":
            self._namespace(node, around)
        elif kind == "template_declaration":
            spelled = text(node.child_by_field_name("parameters"))
            listed = [f"{each.type} {each.name}" for each in parameters(spelled)]
            names = tuple(map(_template_parameter, listed))
            pack = next((name for name, each in zip(names, listed, strict=True) if "..." in each), "")
            traits = around.traits | (Trait.TEMPLATE if names else Trait.SPECIALISED)
            self._each(node, _Around(around.scope, traits, around.template + names, pack))
        elif kind == "linkage_specification":
            start = self._outline.offset(node.start_byte)
            is_c = b'"C++"' not in self._source[start : start + 16]
            self._each(node, structs.replace(around, traits=around.traits | (Trait.EXTERN_C if is_c else 0)))
        elif kind in ("declaration_list", "ERROR"):
            self._each(node, around)
        elif kind == "friend_declaration":
            for inner in node.named_children:
                if inner.type == "function_definition":
                    self._declaration(inner, _Around(around.scope[:-1], around.traits & _INHERITED, around.template))
        elif kind == "type_definition":
            self._typedef(node, around)
        elif kind == "alias_declaration":
            self._alias(node, text(node.child_by_field_name("name")), text(node.child_by_field_name("type")), around)
        elif kind == "namespace_alias_definition":
            self._alias(node, text(node.child_by_field_name("name")), text(node.named_children[-1]), around)
        elif kind == "using_declaration" and node.named_children:
            target = text(node.named_children[-1])
            if node.children[1].type == "namespace":
                self._facts.directives.append(Alias("", around.scope, _line(node), _line(node), 0, "", target, ()))
            else:
                self._alias(node, type_name(target).last.name, target, around)

    def _namespace(self, node: Node, around: _Around) -> None:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        names = () if node.children[0].type == "inline" else tuple(p.name for p in type_name(text(name)).parts)
        if name and not names and around.scope:  # an inline namespace is another name for the one around it
            self._alias(name, text(name), "::" + "::".join(around.scope), around)
        if body:
            self._each(body, _Around(around.scope + names, around.traits | (0 if name else Trait.LOCAL)))

    def _alias(self, node: Node, name: str, target: str, around: _Around) -> None:
        alias = Alias(name, around.scope, _line(node), _end_line(node), int(around.traits), "", target, around.template)
        self._facts.aliases.append(alias)

    def _typedef(self, node: Node, around: _Around) -> None:
        declared = [declarator(each) for each in node.children_by_field_name("declarator")]
        own_name = next((text(each.name) for each in declared if not each.suffix), "")
        spelled = self._type(node.child_by_field_name("type"), around, own_name) or type_text(node)
        for each in declared:
            suffix = "(*)" + text(each.function.child_by_field_name("parameters")) if each.function else each.suffix
            if text(each.name) != spelled:
                self._alias(node, text(each.name), spelled + suffix, around)

    def _type(self, node: Node | None, around: _Around, fallback: str) -> str:
        """Record the class or enumeration that a specifier defines, if any, and give its name."""
        body = node.child_by_field_name("body") if node else None
        if node is None or body is None:
            return ""
        named = node.child_by_field_name("name")
        qualifier, name, line = _qualified(named) if named else ((), fallback, _line(node))
        traits = int(around.traits)
        if node.type == "enum_specifier":
            members = [
                Enumerator(text(each.child_by_field_name("name")), _line(each), self._value_text(each))
                for each in body.named_children
                if each.type == "enumerator"
            ]
            scoped = node.children[1].type in ("class", "struct")
            self._facts.enums.append(Enum(name, around.scope, line, _end_line(node), traits, "", scoped, members))
            return name
        bases: list[str] = []
        for child in node.children:
            if child.type == "base_class_clause":
                bases = [text(base) for base in child.named_children if base.type != "access_specifier"]
            elif child.type == "virtual_specifier":
                traits |= Trait.FINAL
        special = type_name(text(named)).last.arguments if text(named).endswith(">") else ()
        traits |= Trait.SPECIALISED if special else 0
        scope = around.scope
        if name:
            found = Class(name, scope, line, _end_line(node), int(traits), "", qualifier, tuple(bases), around.template)
            found.arguments = special
            self._facts.classes.append(found)
            scope = (*scope, *qualifier, name)
        is_variant = node.type == "union_specifier" or (not name and around.traits & Trait.VARIANT)
        inner = around.traits & Trait.LOCAL | (Trait.MEMBER if scope else 0) | (Trait.VARIANT if is_variant else 0)
        self._each(body, _Around(scope, inner))
        return name

    def _value_text(self, enumerator: Node) -> str:
        value = enumerator.child_by_field_name("value")
        return self._original(value.start_byte, enumerator.end_byte) if value else ""

    def _original(self, start: int, end: int) -> str:
        return " ".join(self._source[self._outline.offset(start) : self._outline.offset(end)].decode().split())

    def _declaration(self, node: Node, around: _Around) -> None:
        type_node = node.child_by_field_name("type")
        spelled = text(type_node)
        if spelled == _USE:
            self._use(node, around)
            return
        declarators = node.children_by_field_name("declarator")
        parts = {child.type: child for child in node.children}
        if type_node is not None and type_node.type.endswith("_specifier"):
            unnamed = f"__type_of_{text(declarator(declarators[0]).name)}" if declarators else ""
            spelled = self._type(type_node, around, unnamed) or type_text(node)
        elif "type_qualifier" in parts:
            spelled = type_text(node)
        traits = around.traits | _traits(node, parts)
        if traits & _STATIC and not traits & _MEMBER:
            traits |= Trait.LOCAL
        for each in declarators:
            declared = declarator(each)
            if declared.name is None:
                continue
            if declared.function is None and "operator " in text(declared.name):
                declared.function = declared.name  # a conversion
            if declared.function is not None and not _is_construction(declared.function):
                self._function(node, parts, declared, spelled, around, traits)
            elif node.type != "function_definition" or "(*)" in declared.suffix:
                declared.value = declared.value or node.child_by_field_name("body")  # `void (*name)(){f}`
                self._variable(node, each, declared, spelled, around.scope, traits)

    def _function(
        self, node: Node, parts: _Parts, declared: Declarator, returns: str, around: _Around, traits: int
    ) -> None:
        assert declared.name and declared.function
        qualifier, name, line = _qualified(declared.name)
        returns += declared.suffix
        if declared.function.child_count > 2 or declared.function is declared.name:
            children = declared.function.children
            traits |= _traits(declared.function, {child.type: child for child in children})
            for child in children:
                if child.type == "type_qualifier" and child.text == b"const":
                    traits |= Trait.CONST
                elif child.type == "trailing_return_type":
                    returns = text(child)[2:].strip()
        spelled = text(declared.name)
        is_plain = "<" not in spelled or (declared.name.type.endswith("identifier") and not qualifier)
        special = () if is_plain or name.startswith("operator") else type_name(spelled).last.arguments
        traits |= Trait.SPECIALISED if special else 0
        body = node.child_by_field_name("body") or parts.get("try_statement")
        span = None
        if body is not None:
            span = self._span(parts.get("field_initializer_list", body), node, "auto" in returns)
            if self._has_kernels:
                start = self._outline.offset(node.start_byte)
                previous = max(self._code.rfind(b";", 0, start), self._code.rfind(b"}", 0, start), 0)
                mark = _KERNEL.search(self._code, previous, span.start)
                traits |= (Trait.KERNEL | (self._dialect if mark[0] == b"__global__" else Trait.METAL)) if mark else 0
        spelled = text(declared.function.child_by_field_name("parameters")) or "()"
        if spelled.startswith(f"({OWN_OBJECT}"):  # no call passes it, and the body still has it by its name
            own, *others = split(spelled[1 + len(OWN_OBJECT) : -1])
            spelled = f"({', '.join([*others, f'{own} = *this'])})"
        self._facts.functions.append(
            Function(
                name, around.scope, line, _end_line(node), int(traits), "",
                qualifier, returns, spelled, around.template, span, around.pack, special,
                self._length(self._outline.offset(declared.name.start_byte), span.end) if span else 0,
            )
        )  # fmt: skip

    def _length(self, start: int, end: int) -> int:
        return len(list(islice(_WRITTEN_LINE.finditer(self._code, start, end), LONG_FUNCTION)))

    def _variable(self, node: Node, whole: Node, declared: Declarator, spelled: str, scope: Scope, traits: int) -> None:
        assert declared.name
        qualifier, name, line = _qualified(declared.name)
        value = declared.value or (declared.function and declared.function.child_by_field_name("parameters"))
        defaults = node.children_by_field_name("default_value") if value is None else ()
        if defaults and node.type == "field_declaration" and (after := whole.next_named_sibling) in defaults:
            value = after
        span = self._span(value, value) if value else None
        if value and (equals := value.prev_sibling) and equals.type == "=":
            span = self._span(equals, value)
        traits = int(traits & ~Trait.PURE)
        self._facts.variables.append(
            Variable(name, scope, line, _end_line(node), traits, "", qualifier, spelled + declared.suffix, span)
        )

    def _span(self, first: Node, last: Node, is_telling: bool = True) -> Span:
        start, end = self._outline.offset(first.start_byte), self._outline.offset(last.end_byte)
        return Span(start, end, _line(first), zlib.crc32(self._source[start:end]) if is_telling else 0)

    def _use(self, node: Node, around: _Around) -> None:
        use = self._outline.uses.get(self._outline.offset(node.start_byte))
        if use is None:
            return
        literals = Literals()
        snippet = literals.snippet(self._source[use.arguments[0] - 1 : use.arguments[1] + 1].decode(), 0)[1:]
        given, _ = arguments(snippet, 0) or ([], 0)
        spelled = tuple(literals.restore(each) if len(each) <= MAX_ARGUMENT else "..." for each in given)
        line = _line(node)
        end_line = line + self._source.count(b"\n", use.start, use.end)
        traits, function = int(around.traits), None
        if use.body is not None:
            function = len(self._facts.functions)
            body = Span(use.body, use.end, line + self._source.count(b"\n", use.start, use.body))
            listed = " ".join(self._code[slice(*use.parameters)].decode().split()) if use.parameters else "()"
            name = f"{use.name}({', '.join(spelled)})"
            made = Function(name, around.scope, line, end_line, traits | Trait.MACRO, "", (), "", listed, (), body)
            made.length = self._length(use.start, use.end)
            self._facts.functions.append(made)
        span = Span(use.start, use.end, line, zlib.crc32(self._source[use.start : use.body or use.end]))
        given_arguments = () if spelled == ("",) else spelled
        self._facts.uses.append(
            MacroUse(use.name, around.scope, line, end_line, traits, "", given_arguments, span, function)
        )


def _template_parameter(spelled: str) -> str:
    return spelled.replace("...", " ").split()[-1] if spelled.strip(". ") else ""


def _is_construction(function: Node) -> bool:
    """Whether a seeming prototype defines a variable, as `Pool pool(kSize);` does.

    Only an argument that is spelled like a constant tells the two apart.
    """
    listed = function.child_by_field_name("parameters")
    if listed is None or not _CONSTANT.search(listed.text or b""):
        return False
    alone = [each for each in listed.named_children if each.child_count == 1]
    spelled = [text(each).rpartition("::")[2] for each in alone]
    in_definition = function.parent is not None and function.parent.type != "declaration"
    return not in_definition and any(w.isidentifier() and w[0] == "k" and w[1:2].isupper() for w in spelled)
