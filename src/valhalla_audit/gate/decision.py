"""Runs each of the gate's checks on the two trees."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from valhalla_audit.gate import register
from valhalla_audit.gate.chains import broken_chains
from valhalla_audit.gate.findings import new_findings, violations
from valhalla_audit.gate.impact import measure_impact
from valhalla_audit.gate.outcome import Block, Decision
from valhalla_audit.gate.parsing import unfinished, unparsed
from valhalla_audit.gate.removals import still_used
from valhalla_audit.index.index import Progress
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline.project import Project, open_project, plan_for
from valhalla_audit.source.base import base_commit, repository_of
from valhalla_audit.source.changes import Changes
from valhalla_audit.source.git import GitError, Repository
from valhalla_audit.templates.departures import hidden_by
from valhalla_audit.templates.plan import Request


def decide(source: Path, revision: str, *, update: bool = False, progress: Progress | None = None) -> Decision:
    """Compare the working tree with a revision. With `update`, the register is rewritten first."""
    repository = repository_of(source)
    commit = base_commit(repository, revision)
    with (
        open_project(source, rev=commit, progress=progress) as base,
        open_project(source, plan=base.plan, progress=progress) as head,
    ):
        base.may_be_empty = True
        notes = [*_ancestry(repository, commit, revision), *_policy_changes(head)]
        path = head.plan.settings.gate.register
        if update:
            notes += register.update_register(repository.folder, path, head.linker.bindings())
        changes = Changes(base.snapshot, head.snapshot)
        blocks = _check(changes, base, head, notes)
        impact = measure_impact(base, head)
        if _holds(repository, commit, path):
            command = shlex.join(["valhalla", "gate", str(source), "--base", revision, "--update"])
            blocks += _unregistered(head, path, command, notes)
    return Decision(passed=not blocks, base=commit, prefix=repository.prefix, blocks=blocks, notes=notes, impact=impact)


def _check(changes: Changes, base: Project, head: Project, notes: list[str]) -> list[Block]:
    """What blocks the change."""
    return [
        *unparsed(changes, base.index, head.index, notes),
        *unfinished(changes, base.linker, head.linker),
        *still_used(base.linker, head.linker, notes),
        *broken_chains(base, head, notes),
        *new_findings(violations(head), changes, base, head, notes),
    ]


def _ancestry(repository: Repository, commit: str, revision: str) -> Iterator[str]:
    try:
        fork = repository.run("merge-base", commit, "HEAD").decode().strip()
    except GitError:
        return  # a shallow clone cannot tell
    if fork != commit:
        way_out = f"merge it, or use --base {fork[:12]}"
        yield f"{revision} has commits that this checkout lacks, and they count as undone; {way_out}"


def _policy_changes(head: Project) -> Iterator[str]:
    """A change to the policy applies only once it is merged, and is shown so that a reviewer sees it."""
    try:
        proposed = plan_for(head.snapshot.tree, Request())
    except InputError as error:
        yield f"once merged, the policy will not load: {error}"
        return
    yield from (f"once merged, the policy {change}" for change in hidden_by(proposed, head.plan))


def _holds(repository: Repository, commit: str, path: str) -> bool:
    """Asked of git, since a tree lists nothing that lies inside a pack."""
    return bool(repository.run("ls-tree", commit, "--", path))


def _unregistered(head: Project, path: str, command: str, notes: list[str]) -> Iterator[Block]:
    bindings = head.linker.bindings()
    held = register.read_register(head.snapshot.root, path)
    yield from register.unregistered(bindings, held, path, command)
    if held:
        notes += register.outdated(bindings, held, path)
