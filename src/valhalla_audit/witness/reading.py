"""Reads one line of code and one qualified name, with no parser and no index."""

import re
import string
from functools import lru_cache

_STRING = r'"(?:\\.|[^"\\])*"|' + r"'(?:\\.|[^'\\])*'"
_PYTHON_COMMENT = re.compile(rf"({_STRING})|#.*")
_NATIVE_COMMENT = re.compile(rf"({_STRING})|//.*|/\*.*?(?:\*/|$)")
CYTHON = tuple(suffix + template for suffix in (".pyx", ".pxd", ".pxi") for template in ("", ".in", ".tp"))
_HASH_COMMENTS = (".py", ".pyi", *CYTHON, ".yaml", ".yml", ".toml")
_WORD = re.compile(r"\w+")
_BLANK = re.compile(r"(?:\{\{[^{}]*\}\}|@\w+@)+")
_WITH_BLANK = re.compile(rf"(?<!\w)\w*(?:{_BLANK.pattern}\w*)+")
_MAX_PIECES = 6
_BESIDE_A_WORD = frozenset(["", *string.whitespace, *string.punctuation]) - {"_"}
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)<[^<>]*>")
_OPERATOR = re.compile(r"(?:^|::)(operator\b.*)")


def code_of(path: str, excerpt: str) -> str:
    """A line without its comments: a name in a comment proves nothing."""
    if "/" not in excerpt and "#" not in excerpt:
        return excerpt
    comment = _PYTHON_COMMENT if path.lower().endswith(_HASH_COMMENTS) else _NATIVE_COMMENT
    return comment.sub(lambda match: match[1] or " ", excerpt)


@lru_cache(maxsize=1 << 16)
def words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))


def has_words(code: str, text: str) -> bool:
    """Whether a text has words, and all are on a line. Most lines are read once, so few are worth splitting."""
    if ("{{" in code or "@" in code) and any(each.fullmatch(text) for each in _templated(code)):
        return True
    if text.isascii() and text.isidentifier():
        before, found, after = code.partition(text)
        if not found or (before[-1:] in _BESIDE_A_WORD and after[:1] in _BESIDE_A_WORD):
            return bool(found)
    return bool(wanted := words(text)) and wanted <= words(code)


def _templated(code: str) -> list[re.Pattern[str]]:
    """What a template may make of the words on a line that have a blank in them: `Tree{{suffix}}`, `@TYPE@_add`."""
    found = (_BLANK.split(each) for each in _WITH_BLANK.findall(code))
    return [re.compile(r"\w*".join(pieces)) for pieces in found if len(pieces) <= _MAX_PIECES]


def shows(code: str, token: str) -> bool:
    """Whether a name or an operator is written on a line."""
    if has_words(code, token):
        return True
    return bool(token) and not words(token) and (token[0] if token in ("()", "[]") else token) in code


@lru_cache(maxsize=1 << 16)
def parts(name: str) -> tuple[str, ...]:
    """`ns::Box<T>::operator<` gives `ns`, `Box` and `operator<`."""
    last = []
    if "operator" in name and (operator := _OPERATOR.search(name)):
        name, last = name[: operator.start()], [operator[1]]
    replaced = name.count("<")
    while replaced:
        name, replaced = _TEMPLATE_ARGUMENTS.subn("", name)
    return (*filter(None, name.replace("::", ".").split(".")), *last) or ("",)
