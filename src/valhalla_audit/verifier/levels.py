"""Runs the levels in order, and says no more than was checked."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.mounts import prefix_of, split_path
from valhalla_audit.model.text import counted
from valhalla_audit.pack.layout import ANCHORS
from valhalla_audit.pack.levels import Status, anchored
from valhalla_audit.pack.manifest import MANIFEST, TreeRead
from valhalla_audit.pack.omissions import omissions
from valhalla_audit.pack.reach_words import QUICK
from valhalla_audit.pipeline.mounts import as_paths
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.snapshot import Snapshot, Tree, open_tree
from valhalla_audit.verifier.embedded import EmbeddedSources, has_sources
from valhalla_audit.verifier.excerpts import misquoted
from valhalla_audit.verifier.integrity import check_integrity
from valhalla_audit.verifier.outcome import Drift, Level, Problem, Verification, judged
from valhalla_audit.verifier.received import MalformedError, Received
from valhalla_audit.verifier.trees import TreeCopy, called, copy_of, folders_for, readings
from valhalla_audit.verifier.witnesses import check_witnesses


def verify(
    pack: Path | str,
    source: Path | str | None = None,
    *,
    accept_plan: bool = False,
    drift: bool = False,
    allowed_signers: Path | str | None = None,
    mounts: Sequence[Path | str] = (),
) -> Verification:
    """Check a pack, given as a folder, `.zip` or `.tar.gz`.

    With `source`, all four levels must run. With `drift` as well, the last two give way to a report on what became
    of each anchor in that source. `mounts` are copies of the other trees that the pack names.
    Raises InputError for a pack that cannot be opened.
    """
    if drift and source is None:
        raise InputError("--drift needs the newer source", "add --source DIR")
    if mounts and source is None:
        raise InputError("--with needs the audited source too", "add --source DIR")
    signers = None if allowed_signers is None else Path(allowed_signers)
    if signers and not signers.is_file():
        raise InputError(f"there is no file of allowed signers at {signers}")
    if signers and signers.resolve().is_relative_to(Path(pack).resolve()):
        raise InputError(f"{signers} lies inside the pack, so it proves nothing", "get it from the signer another way")
    received = Received(Path(pack))
    folders = {} if source is None else {"": Path(source), **folders_for(received.manifest, as_paths(mounts))}
    notes = [] if received.same_analyser else [f"another analyser made this pack: version {received.manifest.version}"]
    if received.manifest.quick:
        notes.append(f"the pack was {QUICK}")
    with suppress(MalformedError):  # which fails a level
        skipped = [Coverage(row["path"], "skipped", row["reason"]) for row in received.coverage if not row["digest"]]
        notes += omissions(received.manifest, skipped, received.findings, received.same_analyser)
    levels = [
        check_integrity(received, signers, notes),
        _parsing("witnesses", lambda: check_witnesses(received)),
    ]
    if source is not None and not drift:
        levels += _against_source(received, folders, accept_plan, notes)
        return Verification(verdict=_verdict(levels, asked=levels), levels=levels, notes=notes)

    reason = "--drift compares with newer source instead" if drift else "needs --source"
    levels += [Level(name, "not checked", reason) for name in ("anchors", "rerun")]
    if has_sources(received):
        levels[2] = _parsing("anchors", lambda: _check_embedded(received))
    verdict = _verdict(levels, asked=[])
    if source is None or verdict == "failed":
        return Verification(verdict=verdict, levels=levels, notes=notes)
    drifted = _drift(received, folders, notes)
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


def _against_source(pack: Received, folders: dict[str, Path], accept_plan: bool, notes: list[str]) -> list[Level]:
    from valhalla_audit.verifier.rerun import check_rerun  # the analysis is slow to import, and only this needs it

    trees = readings(pack.manifest)
    copies = {name: copy_of(each, folders[name], notes) for name, each in trees.items() if name in folders}
    anchors = _parsing("anchors", lambda: _check_anchors(pack, copies, notes))
    if lacking := [name for name in trees if name not in copies]:
        return [anchors, Level("rerun", "not checked", f"needs {_options(lacking)}")]
    return [anchors, check_rerun(pack, copies, accept_plan, notes)]


def _options(lacking: Sequence[str]) -> str:
    return " and ".join(f"--with DIR for {name}" for name in lacking)


def _check_anchors(pack: Received, copies: dict[str, TreeCopy], notes: list[str]) -> Level:
    names = readings(pack.manifest)
    lacking = [name for name in names if name not in copies]
    with ExitStack() as stack:
        trees = {name: stack.enter_context(closing(open_tree(each.folder, each.rev))) for name, each in copies.items()}

        def read(path: str) -> bytes:
            name, inner = split_path(path, names)
            return trees[name].raw(inner)

        problems = [problem for name, tree in trees.items() for problem in _other_commit(names[name], tree)]
        problems += misquoted(pack.anchors, read, tuple(map(prefix_of, lacking)))
        cited = [split_path(anchor.path, names) for anchor in pack.anchors]
        for name, tree in trees.items():
            if (own := [path for each, path in cited if each == name]) and not any(map(tree.__contains__, own)):
                question = "is it the folder that was audited?"
                notes.append(f"{called(names[name])} has no cited file, such as {own[0]}: {question}")
    unchecked = [(name, path) for name, path in cited if name in lacking]
    if has_sources(pack):
        problems += [problem for problem in _check_embedded(pack).problems if problem not in problems]
    elif unchecked and not problems:
        files = Counter(prefix_of(name) + path for name, path in unchecked)
        left = f"{counted(len(unchecked), 'anchor')} in {counted(len(files), 'file')} need {_options(lacking)}"
        listed = [Problem(ANCHORS, f"{path}: {counted(count, 'anchor')} not checked") for path, count in files.items()]
        return Level("anchors", "not checked", f"{anchored(len(cited) - len(unchecked))}; {left}", listed)
    return judged("anchors", problems, anchored(len(pack.anchors)))


def _other_commit(reading: TreeRead, tree: Tree) -> Iterator[Problem]:
    if reading.commit and tree.repository and tree.commit != reading.commit:
        places = f"commit {reading.commit[:12]}, and {called(reading)} stands on {tree.commit[:12] or 'none'}"
        yield Problem(MANIFEST, f"names {places}; check out the pack's, or compare them with --drift")
    elif reading.commit and tree.repository and tree.repository.prefix != reading.prefix:
        theirs = f"{called(reading)} is '{tree.repository.prefix or '.'}'"
        yield Problem(MANIFEST, f"is about the folder '{reading.prefix or '.'}' of its repository, and {theirs}")


def _drift(pack: Received, folders: dict[str, Path], notes: list[str]) -> Drift:
    from valhalla_audit.verifier.drift import Reader, measure_drift

    embedded = EmbeddedSources(pack) if has_sources(pack) else None
    with ExitStack() as stack:

        def tree(reading: TreeRead) -> tuple[Snapshot, Reader | None]:
            now = stack.enter_context(closing(Snapshot(open_tree(folders[reading.name]), reread=True)))
            repository, commit = now.tree.repository, reading.commit
            if repository and commit and repository.commit_of(commit):
                return now, stack.enter_context(closing(CommitTree(repository, commit))).raw
            return now, (lambda path: embedded.read(prefix_of(reading.name) + path)) if embedded else None

        trees = readings(pack.manifest)
        notes += [f"{prefix_of(name)} is not compared: that needs --with DIR" for name in trees if name not in folders]
        return measure_drift(pack, {name: tree(each) for name, each in trees.items() if name in folders})
