"""Reads one line of code and one qualified name, with no parser and no index."""

import re
from functools import lru_cache

_STRING = r'"(?:\\.|[^"\\])*"|' + r"'(?:\\.|[^'\\])*'"
_PYTHON_COMMENT = re.compile(rf"({_STRING})|#.*")
_NATIVE_COMMENT = re.compile(rf"({_STRING})|//.*|/\*.*?(?:\*/|$)")
_HASH_COMMENTS = (".py", ".pyi", ".yaml", ".yml", ".toml")
_WORD = re.compile(r"\w+")
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)<[^<>]*>")
_OPERATOR = re.compile(r"(?:^|::)(operator\b.*)")


def code_of(path: str, excerpt: str) -> str:
    """A line without its comments: a name in a comment proves nothing."""
    comment = _PYTHON_COMMENT if path.lower().endswith(_HASH_COMMENTS) else _NATIVE_COMMENT
    return comment.sub(lambda match: match[1] or " ", excerpt)


@lru_cache(maxsize=1 << 16)
def words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))


def shows(code: str, token: str) -> bool:
    """Whether a name or an operator is written on a line."""
    if named := words(token):
        return named <= words(code)
    return bool(token) and (token[0] if token in ("()", "[]") else token) in code


@lru_cache(maxsize=1 << 16)
def parts(name: str) -> tuple[str, ...]:
    """`ns::Box<T>::operator<` gives `ns`, `Box` and `operator<`."""
    last = []
    if operator := _OPERATOR.search(name):
        name, last = name[: operator.start()], [operator[1]]
    replaced = 1
    while replaced:
        name, replaced = _TEMPLATE_ARGUMENTS.subn("", name)
    return (*filter(None, re.split(r"::|\.", name)), *last) or ("",)
