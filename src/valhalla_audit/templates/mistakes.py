"""Turn what tomllib and msgspec object to into a message with the file, the line, the key and a suggestion."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import inspect

from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.schema import Template

Key = Sequence[str | int]

_KINDS = {
    "array": "a list",
    "object": "a table",
    "str": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
}


def suggestion(word: str, choices: Iterable[str], plural: str) -> str:
    """The choice that `word` was probably meant to be, or else all of them."""
    by_folded = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_folded, n=1):
        return f"did you mean {by_folded[close[0]]!r}?"
    return f"the {plural} are: {', '.join(sorted(by_folded.values()))}"


def syntax_mistake(file: str, text: str, error: tomllib.TOMLDecodeError) -> InputError:
    cause, _, place = str(error).rpartition(" (at ")
    lines = text.rstrip("\n").split("\n")
    number = min(int(found[1]) if (found := re.match(r"line (\d+)", place)) else len(lines), len(lines))
    line = lines[number - 1].strip()
    if re.search("[“”‘’，＝［］　\xa0]", line):
        hint = "this line holds typographic or full-width punctuation: retype its quotes, commas and spaces in ASCII"
    elif line.startswith("```"):
        hint = "this line is a Markdown fence, copied with the example: delete it"
    elif "\\" in line:
        hint = "a backslash starts an escape: write paths with /, or put the text in 'single quotes'"
    elif cause.startswith(("Cannot overwrite", "Cannot declare")):
        hint = "a key is given once in its table, and a table that repeats is written [[like_this]]"
    else:
        hint = 'a line of TOML reads: key = "text", key = ["one", "two"], or [[table]]'
    return InputError(f"{file}:{number}: not valid TOML: {cause[:1].lower()}{cause[1:]}", hint)


def schema_mistake(file: str, text: str, document: dict[str, Any], error: msgspec.ValidationError) -> InputError:
    cause, _, place = str(error).partition(" - at `$")
    key: list[str | int] = [name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", place)]
    expected, value = _follow(key, document)
    hint = ""
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        key.append(found[1])
        cause, hint = "unknown key", _key_hint(found[1], expected, nested=len(key) > 1)
    elif found := re.fullmatch(r"Object missing required field `(.*)`", cause):
        cause, hint = f"the key {found[1]!r} is missing", f"add a line: {found[1]} = ..."
    elif cause.startswith(("Invalid enum value", "Invalid value")) and (choices := _choices(expected)):
        cause, hint = f"unknown value {value!r}", suggestion(str(value), choices, "values")
    elif found := re.fullmatch(r"Expected `(.*)`, got `(.*)`", cause):
        wanted = " or ".join(_KINDS.get(kind, kind) for kind in found[1].split(" | ") if kind != "null")
        cause, hint = f"expected {wanted}, not {_KINDS.get(found[2], found[2])}", _shape_hint(key, found[1], value)
    return mistake(file, text, key, cause[:1].lower() + cause[1:], hint)


def mistake(file: str, text: str, key: Key, cause: str, hint: str = "") -> InputError:
    spelt = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
    return InputError(f"{file}:{line_of(text, key)}: {spelt}{': ' if spelt else ''}{cause}", hint)


def _key_hint(name: str, table: inspect.Type | None, nested: bool) -> str:
    if nested and name in Template.__struct_encode_fields__:
        return f"{name!r} is a top-level key: move it above the first [[table]]"
    fields = table.fields if isinstance(table, inspect.StructType) else ()
    return suggestion(name, (field.encode_name for field in fields), "keys here")


def _shape_hint(key: Key, wanted: str, value: object) -> str:
    name = next(part for part in reversed(key) if isinstance(part, str))
    if "array" in wanted and isinstance(value, dict):
        return f"write [[{name}]], with two pairs of brackets"
    if "array" in wanted:
        return f"write {name} = [{msgspec.json.encode(value).decode()}]"
    if "object" in wanted:
        return f"write it as a table, under [[{name}]]" if isinstance(key[-1], int) else f"write it under [{name}]"
    return "put the value in quotes" if wanted == "str" else "write the value without quotes or brackets"


def _follow(key: Key, value: Any) -> tuple[inspect.Type | None, Any]:
    """The type that the schema wants at a key, and the value that stands there."""
    expected: inspect.Type | None = inspect.type_info(Template)
    for part in key:
        members = _alternatives(expected)
        tagged = [m for m in members if isinstance(m, inspect.StructType) and m.tag_field == part]
        if tagged:
            return inspect.LiteralType(tuple(str(member.tag) for member in tagged)), value[part]
        expected = _narrowed(expected, value)
        if isinstance(expected, inspect.StructType):
            expected = next((field.type for field in expected.fields if field.encode_name == part), None)
        else:
            expected = getattr(expected, "item_type", None)
        try:
            value = value[part]
        except (LookupError, TypeError):
            return None, None
    return _narrowed(expected, value), value


def _alternatives(expected: inspect.Type | None) -> Sequence[inspect.Type | None]:
    return expected.types if isinstance(expected, inspect.UnionType) else (expected,)


def _narrowed(expected: inspect.Type | None, value: Any) -> inspect.Type | None:
    """The member of a union that a table or a list was read as."""
    for member in _alternatives(expected):
        if isinstance(member, inspect.StructType) and isinstance(value, dict):
            if member.tag_field is None or value.get(member.tag_field) == member.tag:
                return member
        elif isinstance(member, inspect.CollectionType) and isinstance(value, list):
            return member
    return expected


def _choices(expected: inspect.Type | None) -> list[str]:
    literals = (member for member in _alternatives(expected) if isinstance(member, inspect.LiteralType))
    return [str(value) for literal in literals for value in literal.values]


def line_of(text: str, key: Key) -> int:
    """tomllib keeps no positions, so look for each part of the key in turn, below the one before."""
    position = 0
    for part, following in zip(key, [*key[1:], None], strict=False):
        if isinstance(part, int):
            continue
        name = rf"""["']?{re.escape(part)}["']?"""
        headers = list(re.compile(rf"^[ \t]*\[\[? *(?:\w+\.)*{name} *\]", re.MULTILINE).finditer(text, position))
        index = following if isinstance(following, int) else 0
        if index < len(headers):
            position = headers[index].start()
        elif assignment := re.compile(rf"^[^#\n]*?(?<![\w-]){name} *[=.]", re.MULTILINE).search(text, position):
            position = assignment.start()
    return text.count("\n", 0, position) + 1
