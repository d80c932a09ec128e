"""The entries of a schema whose files map names to fields, and the names that a template derives from them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from valhalla_audit.facts import schema_files
from valhalla_audit.facts.schema_files import Field
from valhalla_audit.index.index import Index
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.coverage import Gap
from valhalla_audit.templates.schemas import Generated, Schema

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_WORD = re.compile(r"\w+")


class Spelled(NamedTuple):
    """A derived name, with the line and the word of the file that it comes from."""

    text: str
    line: int
    word: str


class SchemaItem(Struct, frozen=True, array_like=True):
    """A top-level entry. `key` is its operator's, if the schema defines operators."""

    path: str
    field: Field
    key: str = ""

    @property
    def overloads(self) -> Sequence[Field]:
        return [each for each in self.field.fields if not each.name] or [self.field]

    def spelled(self, patterns: Sequence[str], overload: Field | None = None) -> Spelled | None:
        """Fill in the first pattern, such as `{name}_op`, for whose placeholders the entry has every field."""
        name = self.field.name
        given = {"name": name, "Name": "".join(map(str.capitalize, name.split("_"))), "key": self.key}
        for pattern in patterns:
            paths = [path for path in _PLACEHOLDER.findall(pattern) if path not in given]
            fields = [next(iter(fields_at(overload or self.field, path)), None) for path in paths]
            found = [each for each in fields if each and each.value not in ("", "None")]
            if len(found) == len(paths):
                values = given | {path: each.value for path, each in zip(paths, found, strict=True)}
                text = "".join(
                    values[piece] if at % 2 else piece for at, piece in enumerate(_PLACEHOLDER.split(pattern))
                )
                if not found:
                    return Spelled(text, self.field.line, name)
                return Spelled(text, found[0].line, "".join(_WORD.findall(found[0].value)[-2:][:1]))
        return None


class MadeName(Struct, frozen=True, array_like=True):
    """A Python name that is generated from an item, by the template's table with this number."""

    item: SchemaItem
    table: int
    line: int


class ParsedSchema(Struct):
    """All that was read from one schema's files.

    `made` is by dotted name. `renamed` holds, for a pattern of paths, each key's new name as a step's note.
    """

    by_key: dict[str, list[SchemaItem]]
    by_file: dict[str, list[SchemaItem]]
    by_constant: dict[str, SchemaItem]
    made: dict[str, MadeName]
    renamed: dict[str, dict[str, Step]]
    gaps: dict[str, list[Gap]]

    def parts(self) -> dict[str, object]:
        parts: dict[str, object] = {"#gaps": self.gaps, "#renamed": self.renamed, "#made": list(self.made)}
        tables: dict[str, Mapping[str, object]]
        tables = {"key": self.by_key, "file": self.by_file, "constant": self.by_constant, "made": self.made}
        for kind, table in tables.items():
            parts |= {f"{kind} {name}": value for name, value in table.items()}
        return parts


def read(index: Index, schema: Schema) -> ParsedSchema:
    found, items = ParsedSchema(defaultdict(list), defaultdict(list), {}, {}, {}, {}), list[SchemaItem]()
    for path, fields, gaps in _files(index, schema.path):
        found.gaps[path] = gaps
        for field in (each for each in fields if each.name and each.fields):
            key = SchemaItem(path, field).spelled(schema.key)
            items.append(item := SchemaItem(path, field, key.text if key else ""))
            found.by_key[item.key].append(item)
            found.by_file[path.rpartition("/")[2]].append(item)
            found.by_constant |= {name.text: item for each in schema.constants if (name := item.spelled([each]))}
    found.by_key.pop("", None)
    named = {each.field.name: each for each in items}
    for item in items:
        alias = item.field.get(schema.alias) if schema.alias else None
        for number, table in enumerate(schema.python):
            if overloads_for(named.get(alias.value, item) if alias else item, table) and (
                name := item.spelled(table.name)
            ):
                found.made.setdefault(f"{table.owner}.{name.text}", MadeName(item, number, name.line))
    for pattern in filter(None, (each.renamed_in for each in schema.runs)):
        rows = ((path, field) for path, fields, _ in _files(index, pattern) for field in fields)
        found.renamed[pattern] = {row.name: Step(path, row.line, row.value) for path, row in rows if row.value}
    return found


def overloads_for(item: SchemaItem, table: Generated) -> list[Field]:
    return [each for each in item.overloads if satisfies(each, table.where)]


def satisfies(field: Field, where: Mapping[str, str]) -> bool:
    """Whether some field at each path lists the value. An empty value asks that there is none, or that it is false."""
    for path, wanted in where.items():
        values = [each.value for each in fields_at(field, path) if each.value != "False"]
        if not (any(wanted in _WORD.findall(each) for each in values) if wanted else not values):
            return False
    return True


def fields_at(field: Field, path: str) -> list[Field]:
    """The fields at a dotted path: `a.b` is the field `b` of the field `a`, and `*` is any."""
    found = [field]
    for name in path.split("."):
        found = [inner for each in found for inner in each.fields if name in ("*", inner.name)]
    return found


def _files(index: Index, pattern: str) -> Iterator[tuple[str, list[Field], list[Gap]]]:
    for path in filter(PathPatterns([pattern]).__contains__, index.listed("data")):
        yield path, *schema_files.extract(index.snapshot.text(path))
