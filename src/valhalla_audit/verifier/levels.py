"""Runs the levels in order, and says no more than was checked."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from valhalla_audit.model.errors import CannotCheckError, InputError
from valhalla_audit.model.text import counted
from valhalla_audit.pack.levels import Status, anchored
from valhalla_audit.pack.manifest import MANIFEST, Terms
from valhalla_audit.pack.reach_words import QUICK
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.snapshot import Snapshot, Tree, open_tree
from valhalla_audit.verifier.embedded import EmbeddedSources, has_sources
from valhalla_audit.verifier.excerpts import misquoted
from valhalla_audit.verifier.integrity import check_integrity
from valhalla_audit.verifier.outcome import Drift, Level, Problem, Verification, judged
from valhalla_audit.verifier.received import MalformedError, Received
from valhalla_audit.verifier.witnesses import check_witnesses


def verify(
    pack: Path | str,
    source: Path | str | None = None,
    *,
    accept_plan: bool = False,
    drift: bool = False,
    allowed_signers: Path | str | None = None,
) -> Verification:
    """Check a pack, given as a folder, `.zip` or `.tar.gz`.

    With `source`, all four levels must run. With `drift` as well, the last two give way to a report on what became
    of each anchor in that source. Raises InputError for a pack that cannot be opened.
    """
    if drift and source is None:
        raise InputError("--drift needs the newer source", "add --source DIR")
    signers = None if allowed_signers is None else Path(allowed_signers)
    if signers and not signers.is_file():
        raise InputError(f"there is no file of allowed signers at {signers}")
    if signers and signers.resolve().is_relative_to(Path(pack).resolve()):
        raise InputError(f"{signers} lies inside the pack, so it proves nothing", "get it from the signer another way")
    received = Received(Path(pack))
    notes = [] if received.same_analyser else [f"another analyser made this pack: version {received.manifest.version}"]
    if received.manifest.quick:
        notes.append(f"the pack was {QUICK}")
    levels = [
        check_integrity(received, signers, notes),
        _parsing("witnesses", lambda: check_witnesses(received)),
    ]
    if source is not None and not drift:
        levels += _against_source(received, Path(source), accept_plan, notes)
        return Verification(verdict=_verdict(levels, asked=levels), levels=levels, notes=notes)

    reason = "--drift compares with newer source instead" if drift else "needs --source"
    levels += [Level(name, "not checked", reason) for name in ("anchors", "rerun")]
    if has_sources(received):
        levels[2] = _parsing("anchors", lambda: _check_embedded(received))
    verdict = _verdict(levels, asked=[])
    if source is None or verdict == "failed":
        return Verification(verdict=verdict, levels=levels, notes=notes)
    drifted = _drift(received, Path(source))
    outdated = any(shift.status in ("changed", "gone") for shift in drifted.anchors)
    return Verification(verdict="failed" if outdated else "passed", levels=levels, notes=notes, drift=drifted)


def _verdict(levels: list[Level], asked: list[Level]) -> Status:
    if any(level.status == "failed" for level in levels):
        return "failed"
    return "passed" if all(level.status == "passed" for level in asked) else "not checked"


def _parsing(name: str, check: Callable[[], Level]) -> Level:
    try:
        return check()
    except MalformedError as error:
        return judged(name, [error.problem], "")


def _check_embedded(pack: Received) -> Level:
    sources = EmbeddedSources(pack)
    problems = list(misquoted(pack.anchors, sources.read)) or list(sources.unused())
    held = f"the embedded sources have {counted(len(pack.anchors), 'excerpt')} as cited"
    if not pack.manifest.commit:
        return judged("anchors", problems, f"{held}, but stand on no commit")
    but = f", but for {counted(len(sources.uncommitted), 'edited file')}" if sources.uncommitted else ""
    return judged("anchors", problems, f"{held}, and belong to commit {pack.manifest.commit}{but}")


def _against_source(pack: Received, source: Path, accept_plan: bool, notes: list[str]) -> list[Level]:
    from valhalla_audit.verifier.rerun import check_rerun  # the analysis is slow to import, and only this needs it

    with closing(open_tree(source)) as checkout:
        rev = _commit_to_read(pack.manifest, checkout, notes)
        with closing(open_tree(source, rev) if rev else checkout) as tree:
            anchors = _parsing("anchors", lambda: _check_anchors(pack, tree, notes))
    return [anchors, check_rerun(pack, source, rev, accept_plan, notes)]


def _commit_to_read(terms: Terms, checkout: Tree, notes: list[str]) -> str | None:
    """The pack's commit when it must be read from git's objects, and None when the folder's files will do."""
    if not terms.commit:
        return None
    if not checkout.repository:
        notes.append(f"the source is not a git checkout, so nothing shows that it is commit {terms.commit}")
    elif checkout.commit == terms.commit:
        return terms.commit if terms.read_from == "commit" else None
    elif checkout.repository.commit_of(terms.commit) and not terms.differing:
        notes.append(f"checked against commit {terms.commit[:12]}, not the checkout's files; --drift compares those")
        return terms.commit
    elif checkout.repository.shallow and not terms.differing:
        fetch = f"git fetch --depth=1 origin {terms.commit}"
        raise CannotCheckError(f"this shallow clone lacks the pack's commit {terms.commit[:12]}", f"run: {fetch}")
    return None


def _check_anchors(pack: Received, tree: Tree, notes: list[str]) -> Level:
    terms = pack.manifest
    problems = []
    if terms.commit and tree.repository and tree.commit != terms.commit:
        places = f"commit {terms.commit[:12]}, and the source stands on {tree.commit[:12] or 'none'}"
        problems.append(Problem(MANIFEST, f"names {places}; check out the pack's, or compare them with --drift"))
    elif terms.commit and tree.repository and tree.repository.prefix != terms.prefix:
        folders = f"'{terms.prefix or '.'}' of its repository, and the source is '{tree.repository.prefix or '.'}'"
        problems.append(Problem(MANIFEST, f"is about the folder {folders}"))
    problems += misquoted(pack.anchors, tree.raw)
    if pack.anchors and not any(anchor.path in tree for anchor in pack.anchors):
        example = pack.anchors[0].path
        notes.append(f"the source has no cited file, such as {example}: is it the folder that was audited?")
    if has_sources(pack):
        problems += [problem for problem in _check_embedded(pack).problems if problem not in problems]
    return judged("anchors", problems, anchored(len(pack.anchors)))


def _drift(pack: Received, source: Path) -> Drift:
    from valhalla_audit.verifier.drift import measure_drift

    with closing(Snapshot(open_tree(source), reread=True)) as now:
        repository, commit = now.tree.repository, pack.manifest.commit
        if repository and commit and repository.commit_of(commit):
            with closing(CommitTree(repository, commit)) as then:
                return measure_drift(pack, now, then.raw)
        return measure_drift(pack, now, EmbeddedSources(pack).read if has_sources(pack) else None)
