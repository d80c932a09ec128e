"""The last level: audit the source again, and compare every derived file."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack

import msgspec
from msgspec.structs import replace

from valhalla_audit.model.errors import InputError
from valhalla_audit.model.mounts import prefix_of
from valhalla_audit.model.revision import Revision
from valhalla_audit.model.text import counted
from valhalla_audit.pack.embedding import SOURCES
from valhalla_audit.pack.levels import REPRODUCED
from valhalla_audit.pack.manifest import MANIFEST, TreeRead, is_sealed
from valhalla_audit.pack.render import render
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.delivery import context_of
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.departures import hidden_by
from valhalla_audit.templates.plan import Plan, Request
from valhalla_audit.verifier.differences import differences
from valhalla_audit.verifier.outcome import Level, Problem, judged
from valhalla_audit.verifier.received import Received
from valhalla_audit.verifier.trees import TreeCopy


def check_rerun(pack: Received, copies: Mapping[str, TreeCopy], accept_plan: bool, notes: list[str]) -> Level:
    """The rerun level's verdict. `copies` has every tree of the pack, in its order."""
    owns = {name: _own_plan(copy) for name, copy in copies.items()}
    try:
        plans = {name: _plan_to_run(pack, copy.reading, owns[name]) for name, copy in copies.items()}
    except (msgspec.ValidationError, RecursionError) as error:
        return judged("rerun", [Problem(MANIFEST, f"its plan is not valid: {error}")], "")
    problems = _compare(pack, copies, plans)

    if not pack.same_analyser:
        found = counted(len(problems), "difference")
        summary = f"another analyser ({pack.manifest.version}) made this pack; today's finds {found}"
        return Level("rerun", "not checked", summary, problems)
    hidden = []
    for name, plan in plans.items():
        if plan.link_base != owns[name].link_base and plan.link_base:
            notes.append(f"the pack's links lead to {plan.link_base}, which is not this source's address")
        hidden += [f"for {prefix_of(name)} " * bool(name) + item for item in hidden_by(plan, owns[name])]
    if accept_plan or problems:
        notes += [f"the pack's plan {item}" for item in hidden]
    elif hidden:
        summary = "the pack holds only under its own plan, which may hide things; pass --accept-plan to agree to it"
        return Level("rerun", "not checked", summary, [Problem(MANIFEST, f"the plan {item}") for item in hidden])
    return judged("rerun", problems, REPRODUCED)


def _own_plan(copy: TreeCopy) -> Plan:
    with open_project(copy.folder, Request(), copy.rev) as project:
        return project.plan


def _plan_to_run(pack: Received, reading: TreeRead, own: Plan) -> Plan:
    """Of another analyser's plan only the entries are kept, since its templates were written for that analyser."""
    try:
        plan = msgspec.convert(reading.plan, Plan)
    except (msgspec.ValidationError, RecursionError):
        if pack.same_analyser:
            raise
        plan = own
    if pack.same_analyser:
        return plan
    entries = plan.settings.entries
    settings = replace(own.settings, entries=entries)
    return replace(own, settings=settings, optional_entries=entries, link_base=plan.link_base, quick=plan.quick)


def _compare(pack: Received, copies: Mapping[str, TreeCopy], plans: Mapping[str, Plan]) -> list[Problem]:
    try:
        with ExitStack() as closing:
            projects = {
                name: closing.enter_context(open_project(copy.folder, rev=copy.rev, plan=plans[name], reread=True))
                for name, copy in copies.items()
            }
            project = projects[""]
            project.mounts = {name: each for name, each in projects.items() if name}
            result = run_audit(project)
            # Each commit is judged once, so that a wrong one does not show again in every row.
            mounts = [replace(each, revision=copies[each.name].reading.revision) for each in result.mounts]
            fresh = render(context_of(project, replace(result, revision=pack.manifest.revision, mounts=mounts)))
    except InputError as error:
        return [Problem(MANIFEST, f"its plan cannot be run on this source: {error}")]
    held = {path: data for path, data in pack.files.items() if is_sealed(path) and not path.startswith(SOURCES)}
    revisions = {"": result.revision, **{each.name: each.revision for each in result.mounts}}
    unlike = [problem for name, copy in copies.items() for problem in _unlike_commit(copy.reading, revisions[name])]
    return [*unlike, *differences(held, fresh)]


def _unlike_commit(reading: TreeRead, actual: Revision) -> Iterator[Problem]:
    if reading.commit and reading.commit == actual.commit:
        claimed, found = set(reading.differing), set(actual.differing)
        for paths, where in ((found - claimed, "source"), (claimed - found, "pack")):
            for path in sorted(paths):
                yield Problem(MANIFEST, f"{prefix_of(reading.name)}{path} differs from the commit in the {where} only")
