"""Which folders are mounted, and under what names."""

import os
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path, PureWindowsPath

from valhalla_audit.model.errors import InputError
from valhalla_audit.model.mounts import prefix_of
from valhalla_audit.source.snapshot import Tree


def mounted_folders(tree: Tree, stated: Sequence[str], given: Sequence[Path]) -> dict[str, Path]:
    """Those that the settings state, then those that were typed. A typed one replaces a stated one of its name."""
    for way in stated:
        if PureWindowsPath(way).anchor or way.startswith("~"):
            hint = "write the way from the source's folder, such as ../library, or give the folder with --with"
            raise InputError(f"the settings mount '{way}', which only one machine has", hint)
    folders = named_folders(tree.root / each.replace("\\", "/") for each in stated) | named_folders(given)
    seen = {tree.root: "the source"}
    for name, folder in folders.items():
        if not folder.is_dir():
            raise InputError(f"cannot mount {folder}: there is no such folder", f"give {name}'s place with --with")
        if (other := seen.setdefault(folder.resolve(), prefix_of(name))) != prefix_of(name):
            raise InputError(f"cannot mount {folder}: it is already read as {other}")
        if any(path.startswith(prefix_of(name)) for path in tree.paths):
            raise InputError(f"cannot mount {folder}: the source has a folder {prefix_of(name)} of its own")
    return folders


def named_folders(folders: Iterable[Path]) -> dict[str, Path]:
    """A link goes by its own name, which is how to mount a folder under another."""
    found: dict[str, Path] = {}
    for folder in (Path(os.path.abspath(each)) for each in folders):  # noqa: PTH100 (resolve follows links)
        if not folder.name or not folder.name.isprintable():
            raise InputError(f"cannot mount {str(folder)!r}: its name cannot stand in a path")
        if folder.name in found:
            hint = "give each tree once; to mount two of one name, make a link to one and give that"
            raise InputError(f"two mounts are named '{folder.name}'", hint)
        found[folder.name] = folder
    return found


def as_paths(given: Sequence[str | PathLike[str]]) -> list[Path]:
    """One folder may be given without a list."""
    return [Path(given)] if isinstance(given, str | PathLike) else list(map(Path, given))
