"""The types that a build gives a file through macros, as a definition beside it lists them."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.values.formats import HALVES
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Bindings, Type
from valhalla_audit.model.anchors import Step
from valhalla_audit.templates.numerics import BuildType

_INTEGER = re.compile(r"u?int(?:8|16|32|64)$")

Listing = tuple[str, list[str], int]  # a macro, the types that it takes in turn, and the line that lists them


class BuildTypes:
    """Reads the lists of types that `[[numerics.build_type]]` tables point to."""

    def __init__(self, cpp: CppResolver, vocabulary: Vocabulary) -> None:
        self._cpp = cpp
        self._vocabulary = vocabulary

    def definitions(self, path: str) -> list[str]:
        """The files that list the types for a source file."""
        return [each for _, found in self._near(path) for each in found]

    def choices(self, path: str, cpp: CppResolver) -> dict[Bindings, Step]:
        """Each way to set the macros that has a 16-bit format in it. `cpp` knows the definitions' files."""
        choices: dict[Bindings, Step] = {}
        for file, column in self._columns(path, cpp):
            floats = [(macro, self._format(name), line) for macro, name, line in column if self._format(name)]
            bindings = tuple((macro, Type(self._vocabulary.type_for(format))) for macro, format, _ in floats)
            for macro, format, line in [each for each in floats if each[1] in HALVES][:1]:
                choices.setdefault(bindings, Step(file, line, f"the build may set {macro} to {format}"))
        return choices

    def floating(self, path: str, cpp: CppResolver) -> list[Bindings]:
        """Each way to set the macros that has a floating-point format in it, with its integers too."""
        columns = (column for _, column in self._columns(path, cpp) if any(self._format(name) for _, name, _ in column))
        spelled = ([(macro, self._type(name)) for macro, name, _ in column] for column in columns)
        return list(dict.fromkeys(tuple((macro, Type(name)) for macro, name in each if name) for each in spelled))

    def accepted(self, path: str, cpp: CppResolver) -> list[str]:
        """Every type that is listed: by its format, or else as it is written."""
        names = {name for _, column in self._columns(path, cpp) for _, name, _ in column if name}
        return sorted({self._format(name) or name for name in names})

    def _format(self, name: str) -> str:
        return self._vocabulary.formats.get(name, "")

    def _type(self, name: str) -> str:
        if integer := _INTEGER.search(name.lower()):
            return f"{integer[0]}_t"
        return self._vocabulary.type_for(self._format(name))

    @cached_property
    def _by_folder(self) -> dict[tuple[BuildType, str], list[str]]:
        found: dict[tuple[BuildType, str], list[str]] = {}
        for table in self._vocabulary.settings.build_type:
            for path in (path for path, file in self._cpp.index.snapshot.files.items() if file.language == "cpp"):
                folder, *rest = f"/{path}".rsplit("/", table.listed_in.count("/") + 1)
                if fnmatchcase("/".join(rest), table.listed_in):
                    found.setdefault((table, folder), []).append(path)
        return found

    def _near(self, path: str) -> Iterator[tuple[BuildType, list[str]]]:
        for table in self._vocabulary.settings.build_type:
            folder = f"/{path}"
            while folder and (table, folder) not in self._by_folder:
                folder = folder.rpartition("/")[0]
            if found := self._by_folder.get((table, folder)):
                yield table, found

    def _listings(self, table: BuildType, reading: Reading) -> Iterator[Listing]:
        for node in reading.nodes:
            if isinstance(node, ir.Call) and ir.called_name(node) == table.listed_by and node.arguments:
                chained = (each for each in ir.walk(node.callee) if isinstance(each, ir.Call))
                named = next((each.arguments for each in chained if ir.called_name(each) in table.named_by), ())
                if named and isinstance(named[0], ir.Constant):
                    items = _items(reading, node.arguments[0])
                    yield (
                        table.prefix + named[0].value.upper(),
                        [getattr(item, "last", "") for item in items],
                        node.line,
                    )

    def _columns(self, path: str, cpp: CppResolver) -> Iterator[tuple[str, list[tuple[str, str, int]]]]:
        """The types that go together, each with its macro and its line; and the file that lists them."""
        for table, found in self._near(path):
            for function in (each for other in found for each in cpp.catalogue.definitions(other)):
                for group in _groups(self._listings(table, cpp.reading(function))):
                    for at in range(max(len(names) for _, names, _ in group)):
                        yield function.path, [(macro, names[at], line) for macro, names, line in group if names[at:]]


def _items(reading: Reading, node: ir.Expression) -> tuple[ir.Expression, ...]:
    value: ir.Expression | None = node
    if isinstance(node, ir.Name) and node.local:
        value = node.local.value or ir.Braces(node.line, "", node.local.arguments or ())
    elif variables := reading.find(node).variables:
        value = reading.cpp.reading(variables[0]).body.value
    return value.items if isinstance(value, ir.Braces) else ()


def _groups(listings: Iterator[Listing]) -> Iterator[list[Listing]]:
    """The lists whose columns go together. A macro that comes again starts the lists for another device."""
    group: list[Listing] = []
    for listing in listings:
        if any(macro == listing[0] for macro, _, _ in group):
            yield group
            group = []
        group.append(listing)
    if group:
        yield group
