"""Types and parameter lists, read from the way they are spelled."""

import re
from functools import lru_cache

from msgspec import Struct

_TOKEN = re.compile(r"\w+|::|\.\.\.|->|\S")
_SEPARATOR = re.compile(r"->|<<|<=|>=(?!\s*\w+\s*[,>])|[<>(){}\[\],=]")
_IGNORED = frozenset({
    "volatile", "typename", "struct", "class", "enum", "union", "template", "static", "inline", "register", "mutable",
})  # fmt: skip
FUNDAMENTAL = frozenset({
    "void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "wchar_t", "auto",
})  # fmt: skip
_NAME_AT_END = re.compile(r"(.*[\s*&>.])(\w+)\s*((?:\[[^\]]*\]\s*)*)", re.DOTALL)
_NAME_IN_PARENTHESES = re.compile(r"(.*?\(\s*[\w:]*[*&]\s*)(\w+)(\s*\).*)", re.DOTALL)
_ATTRIBUTE = re.compile(r"\[\[.*?\]\]")


class NamePart(Struct, frozen=True):
    """One component of a qualified name, with its template arguments as spelled."""

    name: str
    arguments: tuple[str, ...] = ()


class TypeName(Struct, frozen=True):
    """A type or qualified name, taken apart but not resolved.

    `signature` is the parenthesised parameters of a function type, whose other fields describe its result.
    """

    parts: tuple[NamePart, ...]
    rooted: bool = False
    pointers: int = 0  # array dimensions count too
    reference: bool = False
    const: bool = False
    signature: str | None = None

    @property
    def plain(self) -> str:
        return "::".join(part.name for part in self.parts)

    @property
    def last(self) -> NamePart:
        return self.parts[-1] if self.parts else NamePart("")


class Parameter(Struct, frozen=True):
    type: str
    name: str
    default: str

    @property
    def variadic(self) -> bool:
        return self.type.endswith("...")


def split(text: str, separator: str = ",") -> list[str]:
    """Split at the commas, or at the `=` signs, that no bracket encloses."""
    pieces, start = [], 0
    open_brackets: list[str] = []
    for match in _SEPARATOR.finditer(text):
        token = match[0]
        if token in "<({[":
            open_brackets.append(token)
        elif token == ">":
            if open_brackets[-1:] == ["<"]:
                open_brackets.pop()
        elif token in ")}]":
            while open_brackets and open_brackets.pop() == "<":
                pass
        elif token == separator and not open_brackets:
            pieces.append(text[start : match.start()].strip())
            start = match.end()
    last = text[start:].strip()
    return [*pieces, last] if pieces or last else []


def _group_end(text: str, start: int) -> int:
    opener = text[start]
    closer, depth = {"<": ">", "(": ")", "[": "]"}[opener], 0
    for match in _TOKEN.finditer(text, start):
        depth += (match[0] == opener) - (match[0] == closer)
        if depth == 0:
            return match.end()
    return len(text) + 1


@lru_cache(maxsize=1 << 16)
def type_name(text: str) -> TypeName:
    """Read a type, or any qualified name with template arguments."""
    parts: list[NamePart] = []
    rooted = reference = const = joined = False
    pointers = position = 0
    signature = None
    while match := _TOKEN.search(text, position):
        token, position = match[0], match.end()
        if token in "<([":
            position = _group_end(text, match.start())
            inside = text[match.end() : position - 1]
            if parts and (token == "<" or (token == "(" and parts[-1].name == "decltype" and not parts[-1].arguments)):
                parts[-1] = NamePart(parts[-1].name, tuple(split(inside)) if token == "<" else (inside,))
            elif token == "(" and not text[position:].lstrip().startswith(("(", "[")):
                signature, const = f"({inside})", False
            pointers += token == "[" and not inside.startswith("[")
        elif token == "::":
            rooted, joined = rooted or not parts, True
        elif token == "operator":
            spelled = text[position:].strip()
            parts.append(NamePart("operator" + (f" {spelled}" if spelled[:1].isalpha() else spelled.replace(" ", ""))))
            break
        elif token in ("const", "constexpr"):
            const = const or not pointers or signature is not None
        elif token in "*&":
            pointers, reference = pointers + (token == "*"), reference or token == "&"
        elif token in FUNDAMENTAL and parts and parts[-1].name.split()[0] in FUNDAMENTAL:
            parts[-1] = NamePart(f"{parts[-1].name} {token}")
        elif token not in _IGNORED and (token[0].isalnum() or token[0] == "_"):
            name = f"~{token}" if text[: match.start()].rstrip().endswith("~") else token
            parts, joined = [*parts, NamePart(name)] if joined else [NamePart(name)], False
    return TypeName(tuple(parts), rooted, pointers, reference, const, signature)


@lru_cache(maxsize=1 << 15)
def parameters(text: str) -> tuple[Parameter, ...]:
    """Read a parameter list, given with its parentheses."""
    found = []
    for spelled in split(_ATTRIBUTE.sub("", text.strip()[1:-1])):
        declared, *default = split(spelled, "=") or [""]
        kind, name = declared, ""
        if match := _NAME_IN_PARENTHESES.fullmatch(declared) if "<" not in declared.partition("(")[0] else None:
            kind, name = match[1] + match[3], match[2]
        elif (match := _NAME_AT_END.fullmatch(declared)) and _is_type(match[1]) and _is_name(match[2]):
            kind, name = (match[1] + match[3]).strip(), match[2]
        found.append(Parameter(kind, name, "=".join(default)))
    return () if [each.type for each in found] == ["void"] else tuple(found)


def _is_type(text: str) -> bool:
    return bool(set(text.split()) - _IGNORED - {"const"}) and not text.rstrip().endswith("::")


def _is_name(word: str) -> bool:
    return word not in FUNDAMENTAL and word != "const"
