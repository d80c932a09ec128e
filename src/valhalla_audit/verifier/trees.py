"""The receiver's copies of the trees that a pack is about."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from valhalla_audit.model.errors import CannotCheckError, InputError
from valhalla_audit.model.mounts import prefix_of
from valhalla_audit.pack.manifest import Terms, TreeRead
from valhalla_audit.pipeline.mounts import named_folders
from valhalla_audit.source.snapshot import Tree, open_tree


class TreeCopy(Struct, frozen=True):
    """The receiver's folder for one of the pack's trees.

    `rev` is the commit to read from git's objects, or None when the folder's files will do.
    """

    reading: TreeRead
    folder: Path
    rev: str | None


def readings(terms: Terms) -> dict[str, TreeRead]:
    """What a pack says of each tree that it read, by name. The audited tree comes first, and has the empty name."""
    return {"": terms.reading, **{each.name: each for each in terms.mounts}}


def folders_for(terms: Terms, given: Sequence[Path]) -> dict[str, Path]:
    """The mount that each `--with` folder stands for: that of its name, or else the only one that has its commit."""
    found: dict[str, Path] = {}
    for name, folder in named_folders(given).items():
        tree = open_tree(folder)
        tree.close()
        fitting = [each.name for each in terms.mounts if each.name == name]
        fitting = fitting or [each.name for each in terms.mounts if each.commit and each.commit == tree.commit]
        if len(fitting) != 1:
            names = ", ".join(each.name for each in terms.mounts)
            raise InputError(f"the pack mounts no tree named '{name}'", names and f"it mounts: {names}")
        if found.setdefault(fitting[0], folder) != folder:
            raise InputError(f"two folders were given for {prefix_of(fitting[0])}")
    return found


def copy_of(reading: TreeRead, folder: Path, notes: list[str]) -> TreeCopy:
    checkout = open_tree(folder)
    try:
        return TreeCopy(reading, folder, _commit_to_read(reading, checkout, notes))
    finally:
        checkout.close()


def called(reading: TreeRead) -> str:
    """How messages speak of the receiver's copy."""
    return f"the tree for {prefix_of(reading.name)}" if reading.name else "the source"


def _commit_to_read(reading: TreeRead, checkout: Tree, notes: list[str]) -> str | None:
    commit = reading.commit
    if not commit:
        return None
    if not checkout.repository:
        notes.append(f"{called(reading)} is not a git checkout, so nothing shows that it is commit {commit}")
    elif checkout.commit == commit:
        return commit if reading.read_from == "commit" else None
    elif checkout.repository.commit_of(commit) and not reading.differing:
        notes.append(f"checked against commit {commit[:12]}, not the checkout's files; --drift compares those")
        return commit
    elif checkout.repository.shallow and not reading.differing:
        fetch = f"git fetch --depth=1 origin {commit}"
        raise CannotCheckError(f"this shallow clone lacks the pack's commit {commit[:12]}", f"run: {fetch}")
    return None
