"""Runs each of the gate's checks on the two trees."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from valhalla_audit.gate import register
from valhalla_audit.gate.chains import broken_chains
from valhalla_audit.gate.findings import new_findings, violations
from valhalla_audit.gate.impact import measure_impact
from valhalla_audit.gate.outcome import Block, ChangeImpact, Decision
from valhalla_audit.gate.parsing import unfinished, unparsed
from valhalla_audit.gate.removals import still_used
from valhalla_audit.index.index import Progress
from valhalla_audit.model.errors import CannotCheckError, InputError
from valhalla_audit.pipeline.project import Project, open_project, plan_for
from valhalla_audit.source.base import base_commit, first_parent, fork_point, repository_of
from valhalla_audit.source.changes import Changes
from valhalla_audit.source.git import Repository
from valhalla_audit.source.staged import StagedTree
from valhalla_audit.source.tree import NOT_FETCHED, SIZE_LIMIT, SPARSE
from valhalla_audit.templates.departures import hidden_by
from valhalla_audit.templates.plan import Request


def decide(
    source: Path, revision: str | None, *, update: bool = False, staged: bool = False, progress: Progress | None = None
) -> Decision:
    """Compare the working tree, or what is `staged`, with a revision. With `update`, the register is rewritten first.

    The policy is that revision's. The change is taken from where the two histories part, so it is blamed for no more.
    """
    repository = repository_of(source)
    if staged and update:
        raise InputError("--update writes to the working tree, which --staged does not read", "leave one of them out")
    if staged and not repository.commit_of("HEAD"):
        note, nothing = "this is the first commit, so nothing held before it", ChangeImpact(0, [], [], False)
        return Decision(passed=True, base="", prefix=repository.prefix, blocks=[], notes=[note], impact=nothing)
    revision = revision or ("HEAD" if staged else first_parent(repository))
    named = base_commit(repository, revision)
    commit = fork_point(repository, named)
    with open_project(source, rev=named) as ruling:
        plan = ruling.plan
    with (
        open_project(source, rev=commit, plan=plan, progress=progress) as base,
        open_project(source, plan=plan, progress=progress, tree=StagedTree(repository) if staged else None) as head,
    ):
        base.may_be_empty = True
        _refuse_partial(base, head)
        notes = [f"{revision} has moved on, so the change is taken from {commit[:12]}"] * (commit != named)
        notes += _policy_changes(base, head)
        path = plan.settings.gate.register
        if update:
            notes += register.update_register(repository.folder, path, head.linker.bindings())
        changes = Changes(base.snapshot, head.snapshot)
        blocks = _check(changes, base, head, notes)
        impact = measure_impact(base, head)
        if _holds(repository, commit, path):
            command = shlex.join(["valhalla", "gate", str(source), "--base", revision, "--update"])
            blocks += _unregistered(head, path, command, notes)
    return Decision(passed=not blocks, base=commit, prefix=repository.prefix, blocks=blocks, notes=notes, impact=impact)


def _refuse_partial(*sides: Project) -> None:
    """Refuse a sparse or partial checkout, whose missing files would count as added or removed."""
    hints = {SPARSE: "use --staged, or run: git sparse-checkout disable", NOT_FETCHED: "clone without --filter"}
    for side in sides:
        side.may_be_empty |= SPARSE in side.tree.gaps.values()
        for row in (each for each in side.snapshot.skipped if each.reason in hints):
            raise CannotCheckError(f"cannot read {row.path}: {row.reason}", hints[row.reason])


def _check(changes: Changes, base: Project, head: Project, notes: list[str]) -> list[Block]:
    """What blocks the change."""
    return [
        *unparsed(changes, base.linker, head.linker, notes),
        *unfinished(changes, base.linker, head.linker),
        *still_used(base.linker, head.linker, notes),
        *broken_chains(base, head, notes),
        *new_findings(violations(head), changes, base, head, notes),
    ]


def _policy_changes(base: Project, head: Project) -> Iterator[str]:
    """A change to the policy applies only once it is merged, and is shown so that a reviewer sees it."""
    try:
        proposed, before = (plan_for(side.tree, Request()) for side in (head, base))
    except InputError as error:
        yield f"once merged, the policy will not load: {error}"
        return
    yield from (f"once merged, the policy {change}" for change in hidden_by(proposed, before))


def _holds(repository: Repository, commit: str, path: str) -> bool:
    """Whether a commit has a path. Git is asked, since a `Tree` lists nothing that lies inside a pack."""
    return bool(repository.run("ls-tree", commit, "--", path))


def _unregistered(head: Project, path: str, command: str, notes: list[str]) -> Iterator[Block]:
    bindings = head.linker.bindings()
    tree = head.tree
    if isinstance(tree, StagedTree):
        blob = tree.blobs.get(path)
        held = register.parse_register(blob.repository.blob(blob.id, SIZE_LIMIT) or b"", path) if blob else None
    else:
        held = register.read_register(tree.root, path)
    yield from register.unregistered(bindings, held, path, command)
    if held:
        notes += register.outdated(bindings, held, path)
