"""Writes a pack, and never at the cost of a file that an audit could not make again."""

import itertools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from valhalla_audit.model.errors import InputError, ValhallaError
from valhalla_audit.model.mounts import split_path
from valhalla_audit.model.text import counted
from valhalla_audit.pack import atomic
from valhalla_audit.pack.archives import archiver
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.embedding import embed
from valhalla_audit.pack.manifest import (
    MANIFEST,
    OBSERVATIONS,
    SIGNATURE,
    Files,
    decode_manifest,
    encode_manifest,
    sha256,
)
from valhalla_audit.pack.observations import PAGE, Observation, decode_observations, with_observations
from valhalla_audit.pack.reader import read_pack
from valhalla_audit.pack.signing import PACK_NAMESPACE, sign

_ANOTHER_PLACE = "give -o a new folder, or a name that ends in .zip or .tar.gz"


def check_destination(output: Path, source: Path, sign_key: Path | None = None) -> None:
    """Refuse now what `write_pack` would refuse after the whole audit."""
    if sign_key and not sign_key.is_file():
        raise InputError(f"there is no key at {sign_key}")
    target = Path(os.path.realpath(output))
    if any(folder.is_relative_to(target) for folder in (source.resolve(), Path.cwd())):
        raise InputError(f"a pack at {output} would replace the source or the current folder", _ANOTHER_PLACE)
    nearest = next(folder for folder in target.parents if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {output}: {nearest} is not a folder that you can write to")
    _old_pack(target)


def write_pack(
    context: ViewContext,
    output: Path,
    rendered: Files,
    *,
    observations: Sequence[Observation] = (),
    embed_sources: bool = False,
    sign_key: Path | None = None,
) -> list[str]:
    """Write a folder, `.zip` or `.tar.gz`, as the name says, and return what the user should be told."""
    files = dict(rendered)
    notices = []
    if embed_sources:
        cited = dict.fromkeys(path for path, _ in context.anchors)
        trees = [split_path(path, context.mounts) for path in cited]
        for name, source in context.sources.items():
            files |= embed((inner for tree, inner in trees if tree == name), context.revisions[name], source.snapshot)
        history = ", the commit's message and authors, and its folders' listings" if context.terms.commit else ""
        notices.append(f"the pack ships {counted(len(cited), 'whole source file')}{history}")
    files[MANIFEST] = encode_manifest(context.terms, files)
    if sign_key:
        files[SIGNATURE] = sign(files[MANIFEST], sign_key, PACK_NAMESPACE)
    files = with_observations(files, observations, sign_key)

    target = Path(os.path.realpath(output))
    archive = None if target.is_dir() else archiver(output)
    content = archive(files) if archive else files
    with atomic.writing(target):
        precious = _irreplaceable(_old_pack(target), files)
        kept = _free_name(target) if precious else None
        atomic.put(target, content, kept)
    if kept:
        notices.append(f"the old pack is kept as {kept}, since this audit would not bring back its {precious[0]}")
    return notices


def _old_pack(target: Path) -> Files:
    """The pack that stands at the target, or nothing for a free place."""
    try:
        if not os.path.lexists(target) or (target.is_dir() and not any(target.iterdir())):
            return {}
        if (target / ".git").exists():
            raise InputError("it is a checkout")
        files = read_pack(target)
        decode_manifest(files[MANIFEST])
    except (ValhallaError, OSError) as error:
        raise InputError(f"{target} exists and is not a pack, so it was left alone", _ANOTHER_PLACE) from error
    return files


def _irreplaceable(old: Files, new: Files) -> list[str]:
    """The old pack's added and edited files, and the observations that the new one does not repeat."""
    if not old:
        return []
    listed = dict(decode_manifest(old[MANIFEST]).files)
    with suppress(InputError, KeyError):
        observed = decode_observations(old[OBSERVATIONS + MANIFEST]).files
        listed |= {OBSERVATIONS + path: digest for path, digest in observed.items()}

    def replaceable(path: str) -> bool:
        name = path.removeprefix(OBSERVATIONS)
        is_made_again = name in (path, PAGE) or path in new
        is_as_written = listed.get(path) == sha256(old[path])
        return name in (MANIFEST, SIGNATURE) or old[path] == new.get(path) or (is_as_written and is_made_again)

    return [path for path in old if not replaceable(path)]


def _free_name(target: Path) -> Path:
    names = (target.with_name(f"old-{number}-{target.name}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
