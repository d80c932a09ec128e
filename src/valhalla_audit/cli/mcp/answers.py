"""Each question's answer, as short lines that cite their places."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from valhalla_audit.chains.fold import fold, unfolded
from valhalla_audit.checks.waivers import conclude, read_waivers
from valhalla_audit.cite.checker import MAX_BYTES, Document, check
from valhalla_audit.cite.text import describe
from valhalla_audit.cli.listings import hit_lines, impact_lines
from valhalla_audit.cli.mcp import questions
from valhalla_audit.cli.tree import tree_lines
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.model.text import at, counted
from valhalla_audit.pack.sarif import urgency
from valhalla_audit.pipeline import trace
from valhalla_audit.pipeline.audit import findings_of
from valhalla_audit.pipeline.impact import run_impact
from valhalla_audit.pipeline.locating import locate
from valhalla_audit.pipeline.project import Project, open_project
from valhalla_audit.source.base import base_commit, fork_point, repository_of
from valhalla_audit.source.selection import path_matcher

_STORY_NODES = 30


def lines_for(project: Project, asked: questions.Question) -> Iterator[str]:
    match asked:
        case questions.TraceQuestion():
            return _trace(project, asked)
        case questions.ImpactQuestion():
            return _impact(project, asked)
        case questions.Locate():
            return (line for hit in locate(project, asked.name, with_blame=False) for line in hit_lines(hit))
        case questions.Findings():
            return _findings(project, asked)
        case questions.Cite():
            return describe(check([_document(project, asked)], project))


def _trace(project: Project, asked: questions.TraceQuestion) -> Iterator[str]:
    question = trace.Question(asked.name, asked.to or None, asked.callers, asked.backward, asked.backend)
    found = trace.answer(project, question)
    chain = found.chain
    if asked.to and not found.ends:
        doubt = "within the search's limit: there may be one" if chain.truncated else "among the resolved calls"
        yield f"no path from {asked.name} to {asked.to} {doubt}"
        return
    utilities = [name for each in project.graph.settings for name in each.fold]
    story = unfolded(chain) if asked.unfolded else fold(chain, utilities, _STORY_NODES, found.ends)
    yield from (line.plain for line in tree_lines(story, with_options=False))
    if story.hidden:
        yield "To see more, trace any node by its name, or give `to` or `unfolded`."


def _impact(project: Project, asked: questions.ImpactQuestion) -> Iterator[str]:
    if not asked.targets and not asked.base:
        raise InputError("there is nothing to ask about", "give `targets`, or `base` for a change")
    root = project.snapshot.root
    with ExitStack() as closing:
        repository = repository_of(root) if asked.base else None
        commit = fork_point(repository, base_commit(repository, asked.base)) if repository else None
        before = closing.enter_context(open_project(root, rev=commit, plan=project.plan)) if commit else None
        if before:
            before.may_be_empty = True
        found = run_impact(project, asked.targets, before)
    yield from impact_lines(found, len(found.apis), is_paged=True)


def _findings(project: Project, asked: questions.Findings) -> Iterator[str]:
    def everything(project: Project) -> list[Finding]:
        return conclude(findings_of(project.checked, project.surveyed), read_waivers(project.index, project.plan))

    covers, rules = path_matcher([asked.path] * bool(asked.path)), Patterns([asked.rule or "*"], GLOB)
    verdicts = ("violated", "unknown") if asked.unknown else ("violated",)
    matching = [
        each
        for each in project.remember("findings", list[Finding], everything)
        if each.rule in rules and (covers is None or covers(each.path))
    ]
    shown = sorted((each for each in matching if each.verdict in verdicts), key=urgency)
    unknown = sum(each.verdict == "unknown" for each in matching)
    yield counted(len(shown), "finding") + f"; {counted(unknown, 'check')} left unknown" * bool(unknown)
    for each in shown:
        standing = f"waived: {each.waiver}" if each.waiver else f"{each.verdict}, {each.confidence} confidence"
        yield f"{at(each.path, each.line)}: {each.rule} ({standing}): {each.message}"
        yield from (f"    {at(step.path, step.line)}: {step.note}" for step in each.steps)


def _document(project: Project, asked: questions.Cite) -> Document:
    """A document is read through the tree, which holds nothing outside the source."""
    if bool(asked.text) == bool(asked.document):
        raise InputError("give either `text` or `document`")
    tree, path = project.tree, posixpath.normpath(asked.document)
    text = asked.text or tree.text(path).decode()
    if len(text) > MAX_BYTES:
        raise InputError(f"the text is larger than {MAX_BYTES // 2**20} MiB")
    return Document(Path(path) if asked.document else Path("text"), text, path if asked.document else "")
