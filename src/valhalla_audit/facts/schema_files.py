"""Read operator schemas: YAML lists of entries, with the line of every field, and the signatures in them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from valhalla_audit.model.coverage import Gap

if TYPE_CHECKING:
    from yaml import Event

MAX_DEPTH = 16

_SIGNATURE = re.compile(r"\s*(?P<name>[\w:]+)(?:\.(?P<overload>\w+))?\s*(?:\((?P<rest>.*))?", re.DOTALL)


class Field(Struct, frozen=True, array_like=True):
    """A key of a YAML mapping with its scalar, or with what is nested in it. A list's items have no name."""

    name: str
    value: str
    line: int
    end_line: int
    fields: tuple[Field, ...] = ()

    def get(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)


class SchemaParameter(Struct, frozen=True, array_like=True):
    name: str
    type: str
    optional: bool
    is_output: bool  # keyword-only, and written to


class Signature(Struct, frozen=True, array_like=True):
    """An operator's signature: `name.overload(Type parameter=default, *, Type(a!) out) -> Result`."""

    name: str
    overload: str
    parameters: tuple[SchemaParameter, ...]
    result: str


def extract(text: bytes) -> tuple[list[Field], list[Gap]]:
    """The entries of a schema file. After a fault, those before it are kept and the rest is a gap."""
    import yaml

    entries: list[Field] = []
    # Events, not nodes: an alias is then never expanded, and each entry is whole before the next is read.
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        for event in events:
            if isinstance(event, yaml.CollectionStartEvent):
                entries.extend(_members(event, events, 0))
    except (yaml.YAMLError, RecursionError) as error:
        first = entries[-1].end_line + 1 if entries else 1
        problem = f"not valid YAML: {getattr(error, 'problem', None) or 'it cannot be read'}"
        reason = f"nested more than {MAX_DEPTH} deep" if isinstance(error, RecursionError) else problem
        return entries, [Gap(first, max(first, text.count(b"\n")), reason)]
    return entries, []


def _members(start: Event, events: Iterator[Event], depth: int) -> Iterator[Field]:
    import yaml

    if depth > MAX_DEPTH:
        raise RecursionError
    for first in events:
        if isinstance(first, yaml.CollectionEndEvent):
            return
        keyed = isinstance(start, yaml.MappingStartEvent) and isinstance(first, yaml.ScalarEvent)
        name, value = (getattr(first, "value", ""), next(events)) if keyed else ("", first)
        line = first.start_mark.line + 1 if first.start_mark else 1
        if isinstance(value, yaml.CollectionStartEvent):
            fields = tuple(_members(value, events, depth + 1))
            yield Field(name, "", line, fields[-1].end_line if fields else line, fields)
        else:
            end = value.end_mark
            yield Field(
                name, getattr(value, "value", ""), line, max(line, end.line + bool(end.column)) if end else line
            )


def parse_signature(text: str) -> Signature | None:
    """A signature, or a bare name; None when the text is neither."""
    match = _SIGNATURE.fullmatch(text)
    if match is None:
        return None
    listed, _, result = (match["rest"] or "").rpartition(") ->")
    parameters = []
    keyword_only = False
    for part in re.findall(r"(?:[^,(\[]|\([^)]*\)|\[[^\]]*\])+", listed):
        declaration, equals, _ = part.strip().partition("=")
        kind, _, name = declaration.rpartition(" ")
        keyword_only |= name == "*"
        if kind:
            parameters.append(SchemaParameter(name, _plain(kind), bool(equals), keyword_only and "!" in kind))
    return Signature(match["name"], match["overload"] or "", tuple(parameters), _plain(result.strip()))


def _plain(kind: str) -> str:
    """A type without its alias annotation: `Tensor(a!)` is a `Tensor`."""
    return re.sub(r"(?<=\w)\([^)]*\)", "", kind)
