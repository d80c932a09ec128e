"""The extensions that a tree builds from a language that is not read."""

import posixpath
import re
from contextlib import suppress

from valhalla_audit.index.index import Index
from valhalla_audit.index.reads import Input, bare_name
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.source.selection import unread_language
from valhalla_audit.source.tree import UnreadableError

_MAKERS = ("Rust", "Fortran", "Objective-C", "Objective-C++", "Go", "Zig", "Swift", "Nim", "Mojo", "SIP")


def extension_language(index: Index, builds: Builds, dotted: str) -> str:
    """Going by the build's sources, by a Rust build's settings, or by a file of the module's name in its package."""
    last = dotted.rpartition(".")[2]
    sources = (each for target in builds.of_module(dotted) for each in target.sources)
    if language := next((each for each in map(unread_language, sources) if each in _MAKERS), ""):
        return language
    if _is_named_by_cargo(index, dotted):
        return "Rust"
    index.reads.note(Input.NAMED, bare_name(last))
    index.reads.note(Input.NAMED, bare_name(last.lstrip("_")))
    package = dotted.partition(".")[0]
    beside = (row.path for row in index.snapshot.skipped if package != dotted and package in row.path.split("/"))
    named = (path for path in beside if bare_name(path).lstrip("_") == last.lower().lstrip("_"))
    return next((each for each in map(unread_language, named) if each in _MAKERS), "")


def _is_named_by_cargo(index: Index, dotted: str) -> bool:
    """maturin and setuptools-rust state the module's name, or take it from the library that Cargo builds."""
    last = re.escape(dotted.rpartition(".")[2]).replace("_", "[-_]")
    stated = rf"""(?:module-name\s*=|target\s*=|RustExtension\()\s*["']{re.escape(dotted)}["']"""
    manifests = index.files_named("Cargo.toml")
    scripts = [*index.files_named("pyproject.toml"), *index.files_named("setup.py")] if manifests else []
    for path in (*scripts, *manifests):
        with suppress(UnreadableError):
            text = index.snapshot.text(path).decode()
            is_library = posixpath.basename(path) == "Cargo.toml" and "cdylib" in text
            if re.search(rf"""(?m)^name\s*=\s*["']{last}["']""" if is_library else stated, text):
                return True
    return False
