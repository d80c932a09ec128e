"""The tree-sitter parser for C, C++ and their device dialects."""

from collections.abc import Iterator
from functools import cache

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cpp.language()))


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
