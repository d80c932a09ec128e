"""Schema files that list operators by signature, and the edges that stand for the code generated from them.

- func: add(Tensor self, Tensor other) -> Tensor
  dispatch: {CPU: add_cpu, CUDA: add_cuda}
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from valhalla_audit.facts import schema_files
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.facts.schema_files import Field, Signature
from valhalla_audit.index.derived import StoredTable
from valhalla_audit.link.cpp.frames import CppFrame
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge
from valhalla_audit.link.registries.entries import Join, RegistryEntry, Unjoined
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.link.registries.targets import defined_in, defined_in_scope
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.coverage import Gap
from valhalla_audit.templates.registries import ANY_BACKEND
from valhalla_audit.templates.schemas import Schema

Lookup = Callable[[str, str], Sequence[Frame]]  # the registrations for a table's id and a key

_WORD = re.compile(r"\w+")


class SchemaEntry(Struct, frozen=True, array_like=True):
    """An entry with all that its file says of it."""

    entry: RegistryEntry
    signature: Signature
    fields: Field

    @property
    def writes_output(self) -> bool:
        return any(parameter.is_output for parameter in self.signature.parameters)

    def takes(self, count: int) -> bool:
        """Whether a call may have so many arguments. Generated functions may gather optional ones into one."""
        given = self.signature.parameters
        return sum(not each.optional for each in given) <= count <= len(given)

    def lists(self, field: str, value: str) -> bool:
        found = self.fields.get(field)
        return value in _WORD.findall(found.value) if found else not value


class _Read(Struct):
    by_name: dict[str, list[SchemaEntry]]
    functions: dict[str, None]  # that the entries name
    gaps: dict[str, list[Gap]]


class SchemaMatcher:
    """The `SiteMatcher` of such a schema: it joins each entry to the C++ functions that implement it."""

    def __init__(self, cpp: CppResolver, schema: Schema, lookup: Lookup) -> None:
        self.schema = schema
        self._cpp = cpp
        self._lookup = lookup
        self._scope = tuple(filter(None, schema.scope.split("::")))
        derived = cpp.index.derived
        self._stored = StoredTable(derived, f"schema {schema.id}", _Read, self._read_files, self._parts)
        self._made = StoredTable(derived, f"macro-made {schema.id}", dict[str, list[str]], self._made_by_macros, dict)

    @property
    def gaps(self) -> dict[str, list[Gap]]:
        """For each schema file, what could not be read."""
        return self._stored.read("#gaps").gaps

    def named(self, name: str) -> list[SchemaEntry]:
        """The overloads of a name."""
        return self._stored.read(name).by_name.get(name, [])

    def implements(self, function: str) -> bool:
        """Whether some entry names a function."""
        return function in self._stored.read(f"#function {function}").functions

    def _all(self) -> Iterator[SchemaEntry]:
        return (each for overloads in self._stored.read().by_name.values() for each in overloads)

    @staticmethod
    def _parts(read: _Read) -> dict[str, object]:
        return {"#gaps": read.gaps, **read.by_name, **{f"#function {name}": True for name in read.functions}}

    def labels(self) -> set[str]:
        return {label for each in self._all() for _, _, labels, _ in self._implementations(each) for label in labels}

    def entries(self) -> Iterator[RegistryEntry]:
        return (each.entry for each in self._all())

    def declared(self, entry: RegistryEntry) -> SchemaEntry:
        return next(each for each in self.named(entry.short_key) if each.entry == entry)

    def resolve(self, entry: RegistryEntry) -> Expansion:
        declared = self.declared(entry)
        if self.schema.purpose == "gradient":
            return Expansion(list(self._formulas(declared, declared.fields)))
        result = Expansion(list(self._delegated(declared)))
        for line, name, labels, scope in self._implementations(declared):
            frames = self._structured(declared, name) or list(
                map(self._cpp.frame, self._fitting(declared, name, scope))
            )
            token = name if name in self._cpp.words_on(entry.path, line) else entry.short_key
            for frame in frames:
                result.edges.append(Join(frame, "generated", "possible", entry.path, line, token, labels=labels))
            if not frames:
                detail = "no definition in the audited files"
                result.stops.append(Unjoined(name, "external", entry.path, line, detail, labels=labels))
        return result

    def functions(self, name: str, scope: tuple[str, ...] | None = None) -> list[Function]:
        """The definitions of a function that only a generated header declares."""
        cpp, scope = self._cpp, self._scope if scope is None else scope
        found = defined_in_scope(cpp, name, scope)
        found = [each for each in found if not each.has(Trait.LOCAL)] or found
        paths = () if found else self._made.read(name).get(name, ())
        return found or [each for path in paths for each in defined_in(cpp, path, name)]

    def _read_files(self) -> _Read:
        schema, snapshot = self.schema, self._cpp.index.snapshot
        declared: dict[str, list[SchemaEntry]] = defaultdict(list)
        gaps = {}
        for path in filter(PathPatterns([schema.path]).__contains__, self._cpp.index.listed("data")):
            items, gaps[path] = schema_files.extract(snapshot.text(path))
            for item in items:
                field = item.get(schema.signature)
                if field and (signature := schema_files.parse_signature(field.value)):
                    key = "::".join(filter(None, (schema.namespace, signature.name)))
                    entry = RegistryEntry(schema.id, key, path, field.line, item.end_line, overload=signature.overload)
                    declared[signature.name].append(SchemaEntry(entry, signature, item))
                elif field or not item.name:
                    gaps[path].append(Gap(item.line, item.end_line, f"entry without a readable '{schema.signature}'"))
        named = (
            found for overloads in declared.values() for each in overloads for found in self._implementations(each)
        )
        return _Read(declared, dict.fromkeys(name for _, name, _, _ in named), gaps)

    def _implementations(self, declared: SchemaEntry) -> Iterator[tuple[int, str, tuple[str, ...], tuple[str, ...]]]:
        """Each function that an entry names: its line, its name, the back ends' labels, and its namespace."""
        listed = [
            (table, scope) for name, scope in self.schema.dispatch.items() if (table := declared.fields.get(name))
        ]
        for table, scope in listed:
            for row in table.fields:
                for name in _WORD.findall(row.value)[:1]:
                    yield row.line, name, tuple(_WORD.findall(row.name)), tuple(filter(None, scope.split("::")))
        if not listed and not declared.fields.get(self.schema.delegate):
            suffix = "".join(self.schema.out_suffixes[:1]) if declared.writes_output else ""
            yield declared.entry.line, declared.signature.name + suffix, (ANY_BACKEND,), self._scope

    def _delegated(self, declared: SchemaEntry) -> Iterator[FrameEdge]:
        field = declared.fields.get(self.schema.delegate) if self.schema.delegate else None
        name, _, overload = field.value.partition(".") if field else ("", "", "")
        for other in self.named(name):
            if field and other.signature.overload == overload and other is not declared:
                for frame in self._lookup(self.schema.id, other.entry.key):
                    if frame.symbol.line == other.entry.line:
                        yield FrameEdge(frame, "generated", "possible", declared.entry.path, field.line, name)

    def _structured(self, declared: SchemaEntry, name: str) -> list[Frame]:
        flag = declared.fields.get(self.schema.structured) if self.schema.structured else None
        registrations = self._lookup(self.schema.structured_registry, name) if flag else ()
        return [edge.target for each in registrations for edge in each.expand().edges]

    def _fitting(self, declared: SchemaEntry, name: str, scope: tuple[str, ...]) -> list[Function]:
        """Of the overloads, those whose parameters are most like the entry's."""
        wanted = declared.signature.parameters

        def likeness(function: Function) -> tuple[bool, int]:
            given = parameters(function.parameters)
            pairs = zip(wanted, given, strict=False)
            return len(given) == len(wanted), sum(_alike(one.type, other.type) for one, other in pairs)

        found = self.functions(name, scope)
        best = max(map(likeness, found), default=None)
        return [each for each in found if likeness(each) == best]

    def _made_by_macros(self) -> dict[str, list[str]]:
        """The files, beside and below the schema, whose macros define functions in its namespace."""
        cpp, made = self._cpp, defaultdict[str, dict[str, None]](dict)
        folders = tuple(path.rpartition("/")[0] for path in self.gaps)
        for path in (path for path in cpp.index.listed("cpp") if path.startswith(folders)):
            facts = cpp.index.cpp(path)
            own = {define.name for define in facts.defines}
            for use in (use for use in facts.uses if use.name in own and use.scope == self._scope):
                for function in cpp.bodies.generated(use).functions:
                    made[function.name][path] = None
        return {name: list(paths) for name, paths in made.items()}

    def _formulas(self, declared: SchemaEntry, table: Field) -> Iterator[FrameEdge]:
        """The edges to an entry's gradient formulas: C++ expressions, in fields that are named after parameters."""
        entry, types = declared.entry, self.schema.types
        inputs = {each.name: types.get(each.type, "auto") for each in declared.signature.parameters}
        listed = ", ".join(f"{kind} {name}" for name, kind in (self.schema.given | inputs).items())
        for field in table.fields:
            names = _WORD.findall(field.name)
            if field.fields:
                yield from self._formulas(declared, field)
            elif names and set(names) <= inputs.keys() and field.name != self.schema.signature:
                where = Where(entry.path, self._scope)
                reading = self._cpp.read_text(f"return {field.value};", where, field.line, f"({listed})")
                symbol = Symbol(
                    f"{entry.key}::{names[0]}", "cpp", entry.path, field.line, field.end_line, note="gradient"
                )
                yield FrameEdge(
                    CppFrame(symbol, self._cpp, part=reading), "generated", "exact", entry.path, field.line, names[0]
                )


def _alike(schema_type: str, cpp_type: str) -> int:
    """A score for the element type, for being a list and for being optional: `int[]` is much like `IntArrayRef`."""
    element = "".join(_WORD.findall(schema_type)[:1]).lower()
    spelled = cpp_type.lower()
    is_list = "array" in spelled or "list" in spelled
    is_optional = "optional" in spelled
    same = element in spelled or (element == "float" and "double" in spelled)
    return 2 * same + (is_list == ("[" in schema_type)) + (is_optional == schema_type.endswith("?"))
