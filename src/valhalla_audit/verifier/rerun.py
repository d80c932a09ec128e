"""The last level: audit the source again, and compare every derived file."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from valhalla_audit.model.errors import InputError
from valhalla_audit.model.revision import Revision
from valhalla_audit.model.text import counted
from valhalla_audit.pack.context import Context
from valhalla_audit.pack.embedding import SOURCES
from valhalla_audit.pack.levels import REPRODUCED
from valhalla_audit.pack.manifest import MANIFEST, Terms, is_sealed
from valhalla_audit.pack.render import render
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.departures import hidden_by
from valhalla_audit.templates.plan import Plan, Request
from valhalla_audit.verifier.differences import differences
from valhalla_audit.verifier.outcome import Level, Problem, judged
from valhalla_audit.verifier.received import Received


def check_rerun(pack: Received, source: Path, rev: str | None, accept_plan: bool, notes: list[str]) -> Level:
    with open_project(source, Request(), rev) as project:
        own = project.plan
    try:
        plan = msgspec.convert(pack.manifest.plan, Plan)
    except (msgspec.ValidationError, RecursionError) as error:
        if pack.same_analyser:
            return judged("rerun", [Problem(MANIFEST, f"its plan is not valid: {error}")], "")
        plan = own
    if not pack.same_analyser:
        plan = _with_todays_templates(plan, own)
    problems = _compare(pack, source, rev, plan)

    if not pack.same_analyser:
        found = counted(len(problems), "difference")
        summary = f"another analyser ({pack.manifest.version}) made this pack; today's finds {found}"
        return Level("rerun", "not checked", summary, problems)
    if plan.link_base != own.link_base and plan.link_base:
        notes.append(f"the pack's links lead to {plan.link_base}, which is not this source's address")
    hidden = hidden_by(plan, own)
    if accept_plan or problems:
        notes += [f"the pack's plan {item}" for item in hidden]
    elif hidden:
        summary = "the pack holds only under its own plan, which may hide things; pass --accept-plan to agree to it"
        return Level("rerun", "not checked", summary, [Problem(MANIFEST, f"the plan {item}") for item in hidden])
    return judged("rerun", problems, REPRODUCED)


def _with_todays_templates(plan: Plan, own: Plan) -> Plan:
    entries = plan.settings.entries
    return replace(
        own,
        settings=replace(own.settings, entries=entries),
        optional_entries=entries,
        link_base=plan.link_base,
        quick=plan.quick,
    )


def _compare(pack: Received, source: Path, rev: str | None, plan: Plan) -> list[Problem]:
    try:
        with open_project(source, Request(), rev, plan=plan, reread=True) as project:
            result = run_audit(project)
            # The commit is judged once, so that a wrong one does not show again in every row.
            fresh = render(Context(replace(result, revision=pack.manifest.revision), plan, project.snapshot))
    except InputError as error:
        return [Problem(MANIFEST, f"its plan cannot be run on this source: {error}")]
    held = {path: data for path, data in pack.files.items() if is_sealed(path) and not path.startswith(SOURCES)}
    return [*_unlike_commit(pack.manifest, result.revision), *differences(held, fresh)]


def _unlike_commit(terms: Terms, actual: Revision) -> list[Problem]:
    if not terms.commit or terms.commit != actual.commit:
        return []
    claimed, found = set(terms.differing), set(actual.differing)
    return [
        *(Problem(MANIFEST, f"{path} differs from the commit in the source only") for path in sorted(found - claimed)),
        *(Problem(MANIFEST, f"{path} differs from the commit in the pack only") for path in sorted(claimed - found)),
    ]
