"""Read the name and type out of a C declarator's nested nodes."""

from msgspec import Struct
from tree_sitter import Node

_WRAPPERS = frozenset({
    "pointer_declarator", "reference_declarator", "array_declarator", "function_declarator", "init_declarator",
    "parenthesized_declarator", "attributed_declarator", "variadic_declarator",
})  # fmt: skip


class Declarator(Struct):
    """A declarator taken apart: its name, its initial `value`, and the `suffix` (`*`, `&`, `[]`) of its type.

    `function` is set when a function is declared, and `suffix` then belongs to its return type.
    """

    name: Node | None = None
    suffix: str = ""
    function: Node | None = None
    value: Node | None = None


def text(node: Node | None) -> str:
    """A node's source on one line."""
    source = node.text if node else None
    return b" ".join(source.split()).decode("utf-8", "replace") if source else ""


def declarator(node: Node | None) -> Declarator:
    found = Declarator()
    while node is not None and (kind := node.type) in _WRAPPERS:
        if kind == "function_declarator":
            found.function = node
        elif kind == "init_declarator":
            found.value = node.child_by_field_name("value")
        elif kind in ("pointer_declarator", "reference_declarator", "array_declarator"):
            if found.function is not None:  # `(*name)(...)` is a pointer to a function
                found.suffix, found.function = "(*)" + text(found.function.child_by_field_name("parameters")), None
            elif "(" not in found.suffix:
                found.suffix += {"p": "*", "r": "&", "a": "[]"}[kind[0]]
        inner = node.child_by_field_name("declarator")
        node = inner or next((child for child in node.named_children if child.type != "ms_call_modifier"), None)
    found.name = node
    return found


def type_text(declaration: Node) -> str:
    """The type that a declaration starts with."""
    node = declaration.child_by_field_name("type")
    if node is None:
        return ""
    named = node.child_by_field_name("name") if node.type.endswith("_specifier") else None
    spelled = text(named) if named or node.child_by_field_name("body") else text(node)
    is_const = any(child.type == "type_qualifier" and text(child).startswith("const") for child in declaration.children)
    return f"const {spelled}" if is_const else spelled
