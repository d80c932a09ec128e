"""Read every build file of a tree."""

import posixpath
import tomllib
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from valhalla_audit.index.index import Index
from valhalla_audit.link.builds import cmake, meson
from valhalla_audit.link.builds.scripts import Scripts
from valhalla_audit.link.builds.targets import Target, definitions, matcher, placed
from valhalla_audit.link.python.interpreter.core import bare_interpreter
from valhalla_audit.model.errors import InputError
from valhalla_audit.source.snapshot import BUILD_SCRIPTS
from valhalla_audit.source.tree import UnreadableError
from valhalla_audit.templates.builds import Extension
from valhalla_audit.templates.plan import Plan


class _Module(Struct, rename="kebab"):
    """An item of `tool.setuptools.ext-modules`."""

    name: str
    sources: list[str]
    include_dirs: list[str] = []


def survey(index: Index, plan: Plan) -> list[Target]:
    """All targets of a tree. An `[[extension]]` in the settings replaces what the build files say of that module."""

    def read(path: str) -> str:
        with suppress(UnreadableError):
            return index.snapshot.text(path).decode() if path.endswith(BUILD_SCRIPTS) and index.has_file(path) else ""
        return ""

    with bare_interpreter(index, plan) as world:
        found = list(Scripts(world, plan.settings.builder).targets())
    found += cmake.targets(index.files_named(cmake.SCRIPT), read)
    found += meson.targets(index.files_named(meson.SCRIPT), read)
    found += (each for path in index.files_named("pyproject.toml") for each in _declared(path, read(path)))
    stated = [_stated(each, plan) for each in plan.settings.extension]
    names = {each.module for each in stated} - {""}
    return list(dict.fromkeys([*stated, *(each for each in found if each.module not in names)]))


def check_stated(index: Index, plan: Plan) -> None:
    """Fail if an `[[extension]]`'s sources match no file. The slip would otherwise only lose it its bindings."""
    for table in (each for each in plan.settings.extension if each.name):
        patterns = [matcher(each) for each in placed(table.sources, [""])]
        if not any(pattern.fullmatch(path) for pattern in patterns for path in index.snapshot.tree.paths):
            hint = "give `sources` as paths from the top of the source, with * or ** for several"
            raise InputError(f"the sources of the [[extension]] {table.name} match no file", hint)


def _stated(table: Extension, plan: Plan) -> Target:
    macros = {each.name_macro for each in plan.settings.builder} - {each.partition("=")[0] for each in table.defines}
    defines = definitions([*table.defines, *(f"{macro}={table.name.rpartition('.')[2]}" for macro in macros)])
    return Target(table.name, "", 1, placed(table.sources, [""]), defines, placed(table.include_dirs, [""]))


def _declared(path: str, text: str) -> Iterator[Target]:
    folder = [posixpath.dirname(path)]
    # Whoever builds the project is told of a mistake here; an audit goes on without the names.
    with suppress(tomllib.TOMLDecodeError, msgspec.ValidationError, KeyError, TypeError, RecursionError):
        listed = tomllib.loads(text)["tool"]["setuptools"]["ext-modules"] if "ext-modules" in text else []
        for each in msgspec.convert(listed, list[_Module]):
            yield Target(each.name, path, 1, placed(each.sources, folder), (), placed(each.include_dirs, folder))
