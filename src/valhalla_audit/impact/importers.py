"""Which files may see the globals of a Python module, and under which names they know it."""

from __future__ import annotations

import posixpath

from msgspec import Struct

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import statements
from valhalla_audit.link.linker import Linker
from valhalla_audit.link.python.layout import relative_stem, stem_of
from valhalla_audit.link.python.scopes import STAR
from valhalla_audit.source.selection import folders_above


class Importers(Struct):
    """Of one module, and of those that may pass on all its globals.

    `stems` are these modules, `names` their last names and aliases, and `paths` the files that spell one of the names.
    """

    stems: set[str] = set()
    names: set[str] = set()
    paths: set[str] = set()

    def may_supply(self, path: str, statement: py.Import) -> bool:
        """Whether a file's `from ... import` may take from one of the modules."""
        if statement.module:
            return statement.module.rpartition(".")[2] in self.names
        return relative_stem(path, statement.level) in self.stems


def importers_of(linker: Linker, home: str) -> Importers:
    """A module passes on all that another has by a star import, or as a package that fills itself at run time."""
    index, found, pending = linker.index, Importers(), [home]
    for module in pending:
        stem = stem_of(module)
        names = {posixpath.basename(stem), linker.python.module_name(stem).rpartition(".")[2]} - {""}
        found.stems.add(stem)
        found.names |= names
        paths = {path for name in names for path in index.mentioning(name)}
        if posixpath.basename(module).startswith("__init__."):  # a relative import need not spell a package
            paths.update(path for path in index.listed("python") if path.startswith(f"{stem}/".lstrip("/")))
        packages = [posixpath.join(folder, "__init__.py") for folder in (*folders_above(module), "")]
        paths = {path for path in paths if index.snapshot.files[path].language == "python"}
        found.paths |= paths
        for path in sorted(paths.difference(pending)):
            imports = [each for each in statements(index.python(path).body) if isinstance(each, py.Import)]
            found.names.update(
                each.alias for each in imports if each.alias and (each.name or each.module.rpartition(".")[2]) in names
            )
            is_starred = any(each.name == STAR and found.may_supply(path, each) for each in imports)
            if is_starred or (path in packages and linker.python.is_dynamic(path)):
                pending.append(path)
    return found
