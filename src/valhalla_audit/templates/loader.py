"""Find, read and validate template files, and follow what they extend."""

from __future__ import annotations

import functools
import os
import posixpath
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from valhalla_audit.model.encoding import to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.detection import ListedTree
from valhalla_audit.templates.mistakes import mistake, schema_mistake, suggestion, syntax_mistake
from valhalla_audit.templates.schema import Template

BASE = "base"
PROJECT_FILE = "valhalla.toml"
MAX_BYTES = 1 << 20
MAX_DEPTH = 32

_PACKAGE = Path(__file__).resolve().parent.parent
_SHIPPED = _PACKAGE / "evidence_templates"
BUILT_IN_FOLDER = _SHIPPED if _SHIPPED.is_dir() else _PACKAGE.parent.parent / "evidence_templates"


class TemplateHome(Struct, frozen=True):
    """Where a template lives: among the built-ins, in the tree under audit, or in a file that the user named."""

    place: Literal["built-in", "tree", "disk"]
    location: str

    @property
    def name(self) -> str:
        """What a plan calls it; never a path of this machine."""
        return Path(self.location).name if self.place == "disk" else self.location


class TemplateFile(Struct, frozen=True):
    """One valid file: its text, its TOML document, and the same as typed data."""

    origin: TemplateHome
    text: str
    document: dict[str, Any]
    template: Template


def built_in_names() -> list[str]:
    """The built-in templates, without the parts that they keep in sub-folders."""
    return sorted(file.stem for file in BUILT_IN_FOLDER.glob("*.toml"))


@functools.cache
def built_in(name: str) -> TemplateFile:
    return _parse(TemplateHome("built-in", name), (BUILT_IN_FOLDER / f"{name}.toml").read_bytes())


def named(name_or_file: str) -> TemplateHome:
    """What the user means by `--template NAME_OR_FILE`."""
    if _is_built_in(name_or_file):
        return TemplateHome("built-in", name_or_file)
    if _is_file_name(name_or_file) or os.path.exists(name_or_file):  # noqa: PTH110 (Path.exists can raise)
        return TemplateHome("disk", os.path.normpath(name_or_file))
    raise InputError(f"no template named {name_or_file!r}", suggestion(name_or_file, built_in_names(), "templates"))


def project_file(tree: ListedTree) -> TemplateHome | None:
    spellings = (path for path in tree.paths if len(path) == len(PROJECT_FILE) and path.lower() == PROJECT_FILE)
    path = max(spellings, default=None)
    return TemplateHome("tree", path) if path else None


def load(origins: Iterable[TemplateHome], tree: ListedTree | None = None) -> list[TemplateFile]:
    """The files with all that they extend, each once, and each after those that it extends."""
    loaded: dict[TemplateHome, TemplateFile] = {}

    def visit(file: TemplateFile, subclasses: tuple[TemplateHome, ...]) -> None:
        trail = (*subclasses, file.origin)
        for index, reference in enumerate(file.template.extends):
            try:
                parent = _extended(file.origin, reference, tree)
                if parent in trail:
                    circle = " -> ".join(origin.name for origin in (*trail[trail.index(parent) :], parent))
                    raise InputError(f"templates extend one another in a circle: {circle}", "remove one of the links")
                if len(trail) >= MAX_DEPTH:
                    raise InputError(f"templates extend one another more than {MAX_DEPTH} deep")
            except InputError as error:
                raise mistake(file.origin.location, file.text, ("extends", index), str(error), error.hint) from None
            if parent not in loaded and _applies(extended := _read(parent, tree), tree):
                visit(extended, trail)
        loaded[file.origin] = file

    for origin in origins:
        if origin not in loaded:
            visit(_read(origin, tree), ())
    return list(loaded.values())


def _applies(file: TemplateFile, tree: ListedTree | None) -> bool:
    """A part with `[[detect]]` tables of its own is for some versions only. A whole template applies by being named."""
    is_whole = file.origin.place == "built-in" and "/" not in file.origin.location
    return is_whole or tree is None or not file.template.detect or tree.sign(file.template.detect) is not None


def _is_built_in(name: str) -> bool:
    return name in _built_ins_and_parts()


@functools.cache
def _built_ins_and_parts() -> frozenset[str]:
    files = BUILT_IN_FOLDER.rglob("*.toml")
    return frozenset(file.relative_to(BUILT_IN_FOLDER).with_suffix("").as_posix() for file in files)


def _is_file_name(reference: str) -> bool:
    return reference.lower().endswith(".toml")


def _extended(subclass: TemplateHome, reference: str, tree: ListedTree | None) -> TemplateHome:
    if _is_built_in(reference):
        return TemplateHome("built-in", reference)
    if not _is_file_name(reference):
        hint = f"{suggestion(reference, built_in_names(), 'templates')}\nthe name of a file must end in .toml"
        raise InputError(f"no template named {reference!r}", hint)
    reference = reference.replace("\\", "/")
    if subclass.place == "disk":
        location = os.path.normpath(Path(subclass.location).parent / reference)
        if os.path.isfile(location):  # noqa: PTH113 (Path.is_file can raise)
            return TemplateHome("disk", location)
        raise InputError(f"there is no file {location!r}", "a path is relative to the file that names it")
    # A checkout is untrusted, so its templates reach only the files of the tree.
    location = posixpath.normpath(posixpath.join(posixpath.dirname(subclass.location), reference))
    if tree is not None and location in tree.paths:
        return TemplateHome("tree", location)
    hint = "a path is relative to the file that names it; give a file from outside the source with --template"
    raise InputError(f"the source has no file {location!r}", hint)


def _read(origin: TemplateHome, tree: ListedTree | None) -> TemplateFile:
    if origin.place == "built-in":
        return built_in(origin.location)
    try:
        if origin.place == "tree" and tree is not None:
            return _parse(origin, tree.read(origin.location))
        with Path(origin.location).open("rb") as stream:
            return _parse(origin, stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"cannot read the template {origin.location}: {error.strerror}") from None


def _parse(origin: TemplateHome, raw: bytes) -> TemplateFile:
    if len(raw) > MAX_BYTES:
        raise InputError(f"the template {origin.location} is larger than the limit of {MAX_BYTES >> 20} MiB")
    text = to_text(raw).decode()
    try:
        document = tomllib.loads(text)
        return TemplateFile(origin, text, document, msgspec.convert(document, Template))
    except tomllib.TOMLDecodeError as error:
        raise syntax_mistake(origin.location, text, error) from None
    except msgspec.ValidationError as error:
        raise schema_mistake(origin.location, text, document, error) from None
    except (RecursionError, ValueError):
        raise InputError(f"the template {origin.location} holds a value that is too deep or too long") from None
