"""Blank what newer Pythons added and the grammar lacks. None of it changes a call, and no offset moves."""

import re

from valhalla_audit.syntax.lexical import blank

_LAZY = re.compile(rb"(?m)^([ \t]*)(lazy +)(import|from)\b")
_GENERIC = re.compile(rb"(?m)^[ \t]*(?:async +)?(?:def|class|type) +\w+ *\[")
_MARK = re.compile(rb"[][(){},]|(?<![=!<>])=(?!=)")
_UNPACKED_ITEMS = re.compile(rb"(?<=\{)\s*\*\*(?=[^{}:,]*\bfor\b)")


def without_newer_forms(text: bytes) -> bytes:
    """The text without lazy imports' keyword, the defaults of type parameters, and `**` in a comprehension."""
    spans = [each.span() for each in _UNPACKED_ITEMS.finditer(text)]
    for head in _GENERIC.finditer(text):
        depth, default = 1, 0
        for mark in _MARK.finditer(text, head.end()):
            if depth == 1 and default and mark[0] in b",]":
                spans.append((default, mark.start()))
                default = 0
            default = default or (mark.start() if depth == 1 and mark[0] == b"=" else 0)
            depth += (mark[0] in b"[({") - (mark[0] in b"])}")
            if not depth:
                break
    return _LAZY.sub(lambda each: each[1] + each[3] + b" " * len(each[2]), blank(text, spans))
