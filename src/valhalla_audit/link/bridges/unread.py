"""Recognise the extensions that a tree builds from a language that is not analysed, such as Rust or Fortran."""

import posixpath
import re
from contextlib import suppress
from functools import cached_property

from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Input, bare_name
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.model.coverage import NOT_ANALYSED
from valhalla_audit.source.selection import unread_language
from valhalla_audit.source.tree import UnreadableError

_MAKERS = ("Rust", "Fortran", "Objective-C", "Objective-C++", "Go", "Zig", "Swift", "Nim", "Mojo", "SIP")
# How maturin and setuptools-rust state a module's name. Without that, it is the name of Cargo's library.
_STATED = re.compile(r"""(?:module-name\s*=|target\s*=|RustExtension\()\s*["']([\w.]+)["']""")
_LIBRARY = re.compile(r"""^name\s*=\s*["']([\w-]+)["']""", re.MULTILINE)


class Unread:
    def __init__(self, index: Index, builds: Builds) -> None:
        self._index = index
        self._builds = builds
        self.memo = index.memo()

    def language(self, dotted: str) -> str:
        """The language of such an extension; empty for any other name.

        It goes by a Rust build's settings, the build's sources, or a file of the module's name in its package.
        """
        package, last = dotted.partition(".")[0], dotted.rpartition(".")[2]
        if not self._in_rust().isdisjoint((dotted, f".{last}")):
            return "Rust"
        for name in (last, last.lstrip("_")):
            self._index.reads.note(Input.NAMED, bare_name(name))
        named = (path for name in (last, last.lstrip("_")) for path in self._by_name.get(name.lower(), ()))
        sources = [each for target in self._builds.of_module(dotted) for each in target.sources]
        sources += (path for path in named if package != dotted and package in path.split("/"))
        return next((each for each in map(unread_language, sources) if each in _MAKERS), "")

    @memoised("fact", set())
    def _in_rust(self) -> set[str]:
        """The dotted names of Rust modules; and, after a dot, the last names of those whose package is not stated."""
        manifests, found = self._index.files_named("Cargo.toml"), set[str]()
        scripts = [
            path for name in ("pyproject.toml", "setup.py") if manifests for path in self._index.files_named(name)
        ]
        for path in (*scripts, *manifests):
            with suppress(UnreadableError):
                text = self._index.snapshot.text(path).decode()
                if posixpath.basename(path) != "Cargo.toml":
                    found.update(_STATED.findall(text))
                elif "cdylib" in text:
                    found.update(f".{name.replace('-', '_')}" for name in _LIBRARY.findall(text))
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for row in (row for row in self._index.snapshot.skipped if row.reason.endswith(NOT_ANALYSED)):
            found.setdefault(bare_name(row.path), []).append(row.path)
        return found
