"""Give C's old-style (K&R) function definitions a prototype, which the grammar can read."""

import re

# `name(a, b) int a; char *b; {`. The declarations follow with no semicolon between, which nothing else in C does.
_DEFINITION = re.compile(rb"\((\s*\w+(?:\s*,\s*\w+)*\s*)\)(\s*(?:[A-Za-z_][\w\s*,\[\]()]*;\s*)+)(?=\{)")
_SIGN = re.compile(rb";\s*\{")
_WORD = re.compile(rb"\w+")
_TOP_COMMA = re.compile(rb",(?![^()]*\))")


def with_prototypes(code: bytes) -> bytes:
    """The code with its K&R heads rewritten, each to the same length and number of lines.

    `code` has no comments or directives.
    """
    return _DEFINITION.sub(_prototype, code) if _SIGN.search(code) else code


def _prototype(head: re.Match[bytes]) -> bytes:
    names = _WORD.findall(head[1])
    declared = {}
    for declaration in head[2].split(b";")[:-1]:
        specifiers = b""
        for declarator in _TOP_COMMA.split(b" ".join(declaration.split())):
            name = next((word for word in _WORD.finditer(declarator) if word[0] in names), None)
            if name is None:
                return head[0]
            declared[name[0]] = specifiers + declarator
            specifiers = specifiers or re.split(rb"[*(]", declarator[: name.start()])[0]
    listed = b"(%s)" % b",".join(declared.get(name, b"int " + name) for name in names)
    listed += b"\n" * head[0].count(b"\n")
    return listed.ljust(len(head[0])) if len(listed) <= len(head[0]) else head[0]
