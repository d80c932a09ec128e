"""Turn a compilation database into `[[extension]]` tables, so that a plan holds all that was taken from it."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from valhalla_audit.model.encoding import to_text
from valhalla_audit.model.errors import InputError

MAX_BYTES = 256 << 20

_TARGET = re.compile(r"CMakeFiles/([^/]+)\.dir/|(?:^|/)([^/]+)\.p/")
_FLAG = re.compile(r"(-D|/D|-I|/I|-isystem|-iquote|-o)(.*)", re.DOTALL)
_DRIVE = re.compile(r"[A-Za-z]:/")


class _Command(Struct):
    file: str
    directory: str = ""
    command: str = ""
    arguments: list[str] = []
    output: str = ""


def extension_tables(file: str, paths: Sequence[str]) -> list[dict[str, Any]]:
    """One for each target and set of flags. `paths` are the tree's; it may have stood anywhere when it was built."""
    commands = [(_placed(each.directory, each.file), each) for each in _read(file)]
    root, listed = _root([path for path, _ in commands], paths), set(paths)
    if root is None:
        raise InputError(f"{file} compiles no file of this source", "give the database of this project's own build")
    tables: dict[tuple[object, ...], dict[str, Any]] = {}
    for path, command in commands:
        if (source := path.removeprefix(root)) in listed:
            flags = list(_flags(command.arguments or _words(command.command, file)))
            defines = sorted({value for flag, value in flags if flag[1] == "D" and "/" not in value})
            folders = (_placed(command.directory, value) + "/" for flag, value in flags if flag[1] in "Ii")
            inside = sorted({each.removeprefix(root).rstrip("/") or "." for each in folders if each.startswith(root)})
            outputs = " ".join([command.output, *(value for flag, value in flags if flag == "-o")]).replace("\\", "/")
            key = (found[0] if (found := _TARGET.search(outputs)) else "", *defines, *inside)
            tables.setdefault(key, {"sources": [], "defines": defines, "include_dirs": inside})["sources"].append(
                source
            )
    return sorted((table | {"sources": sorted(set(table["sources"]))} for table in tables.values()), key=repr)


def _read(file: str) -> list[_Command]:
    try:
        with Path(file, "compile_commands.json" if os.path.isdir(file) else "").open("rb") as stream:  # noqa: PTH112
            raw = stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(to_text(raw), type=list[_Command])
    except (msgspec.DecodeError, RecursionError) as error:
        hint = "CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        raise InputError(f"{file} is not a compilation database: {error}", hint) from None


def _words(command: str, file: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"\\(?=[\w.])", "/", command))
    except ValueError as error:
        raise InputError(f"{file} has a command that cannot be read: {error}") from None


def _flags(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if flag := _FLAG.fullmatch(word):
            yield flag[1], flag[2] or following


def _placed(directory: str, path: str) -> str:
    directory, path = directory.replace("\\", "/"), path.replace("\\", "/")
    return posixpath.normpath(path if _DRIVE.match(path) else posixpath.join(directory, path))


def _root(compiled: Sequence[str], paths: Sequence[str]) -> str | None:
    """The folder under which most of the compiled files are the tree's."""
    listed, votes = set(paths), dict[str, int]()
    for path in compiled:
        starts = [0, *(slash.end() for slash in re.finditer("/", path))]
        for root in (path[:start] for start in starts if path[start:] in listed):
            votes[root] = votes.get(root, 0) + 1
    return max(sorted(votes), key=votes.__getitem__, default=None)
