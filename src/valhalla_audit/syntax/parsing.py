"""The tree-sitter parser for C, C++ and their device dialects."""

from collections.abc import Iterator
from functools import cache

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

# The grammar matches these by patterns, so they are not among the names of its nodes.
_UNLISTED_WORDS = "auto this true false TRUE FALSE bool char int float double void size_t ssize_t ptrdiff_t nullptr_t"


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cpp.language()))


def keywords() -> set[str]:
    """The words that the grammar tells from other names."""
    grammar = Language(tree_sitter_cpp.language())
    tokens = (kind for kind in range(grammar.node_kind_count) if grammar.node_kind_is_visible(kind))
    spelled = (grammar.node_kind_for_id(kind) or "" for kind in tokens if not grammar.node_kind_is_named(kind))
    sized = (f"{kind}{bits}_t" for kind in ("int", "uint", "char") for bits in (8, 16, 32, 64, "ptr"))
    return {*filter(str.isidentifier, spelled), *sized, *_UNLISTED_WORDS.split()}


def parse_cpp(text: bytes) -> Node:
    return _parser().parse(text).root_node


def errors(root: Node) -> Iterator[Node]:
    """The innermost nodes that the parser could not place, or had to supply, in source order."""
    pending = [root]
    while pending:
        node = pending.pop()
        broken = [child for child in node.children if child.has_error]
        if node.is_missing or (node.is_error and not broken):
            yield node
        pending += reversed(broken)
