"""A decision as text, JSON, SARIF, GitHub annotations and Markdown."""

import json
import re
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from valhalla_audit.checks import waivers
from valhalla_audit.flow import survey
from valhalla_audit.gate.outcome import DESCRIPTIONS, AffectedApi, Block, ChangeImpact, Decision
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.text import at, counted, shortened, visible
from valhalla_audit.pack.analyser import this_analyser
from valhalla_audit.pack.markdown import code
from valhalla_audit.pack.sarif import to_sarif

# These keep a summary within the 1 MiB that GitHub takes. JSON has everything.
_BLOCKS = 100
_STEPS = 12
_GAPS = 3
_APIS = 50
_WIDTH = 500


def as_text(decision: Decision) -> Iterator[str]:
    for block in decision.blocks[:_BLOCKS]:
        yield f"{_place(block)}: {block.rule}: {block.message}"
        yield from (f"    {_place(step)}: {step.note}" for step in _steps(block))
        yield f"  fix: {block.fix}"
    yield from _more(len(decision.blocks) - _BLOCKS)
    yield from (f"note: {note}" for note in _notes(decision))
    if not decision.impact.is_empty:
        yield f"impact: {_impact(decision.impact)}"
        yield from (f"  {reach.api}  ({_changed(reach)})" for reach in decision.impact.apis[:_APIS])
        yield from _more(len(decision.impact.apis) - _APIS)
        yield from (f"  {line}" for line in _hidden(decision.impact))
    yield _verdict(decision)


def as_json(decision: Decision) -> Iterator[str]:
    yield from json.dumps(msgspec.to_builtins(decision), indent=2).split("\n")


def as_sarif(decision: Decision) -> Iterator[str]:
    findings = [replace(block, message=f"{block.message}. To fix it: {block.fix}.") for block in decision.blocks]
    version = this_analyser().version
    described = DESCRIPTIONS | survey.RULES | waivers.RULES
    sarif = to_sarif(findings, version=version, category="gate", prefix=decision.prefix, descriptions=described)
    yield json.dumps(json.loads(sarif))  # in ASCII, which any console's encoding leaves whole


def as_github(decision: Decision) -> Iterator[str]:
    """Workflow commands. Every line is one of ours, so that no source text can start a command."""
    for block in decision.blocks[:_BLOCKS]:
        where = {"file": decision.prefix + block.path, "line": str(block.line or 1), "title": block.rule}
        steps = [f"{decision.prefix}{_place(step)}: {step.note}" for step in _steps(block)]
        yield _command("error", where, [block.message, *steps, f"Fix: {block.fix}"])
    yield from (_command("warning", {"title": "Valhalla gate"}, [note]) for note in _notes(decision))
    if not decision.impact.is_empty:
        apis = [reach.api for reach in decision.impact.apis]
        lines = [_impact(decision.impact), *apis[:_APIS], *_more(len(apis) - _APIS), *_hidden(decision.impact)]
        yield _command("notice", {"title": "Valhalla impact"}, lines)
    yield _verdict(decision)


def as_markdown(decision: Decision) -> Iterator[str]:
    yield from (f"## Valhalla {_verdict(decision)}", "")
    for block in decision.blocks[:_BLOCKS]:
        yield f"- {_span(decision.prefix + _place(block))} {_span(block.rule)}: {_prose(block.message)}"
        yield from (f"  1. {_span(decision.prefix + _place(step))} {_prose(step.note)}" for step in _steps(block))
        yield f"  - **Fix:** {_prose(block.fix)}"
    yield from (f"- {line.strip()}" for line in _more(len(decision.blocks) - _BLOCKS))
    if decision.notes:
        yield from ("", "### Notes", "", *(f"- {_prose(note)}" for note in _notes(decision)))
    if not decision.impact.is_empty:
        yield from ("", "### Impact", "", f"{_impact(decision.impact)}.", "")
        yield from (f"- {_span(reach.api)} reaches {_span(_changed(reach))}" for reach in decision.impact.apis[:_APIS])
        yield from (f"- {line.strip()}" for line in _more(len(decision.impact.apis) - _APIS))
        yield from (f"- {_span(line)}" for line in _hidden(decision.impact))


FORMATS: dict[str, Callable[[Decision], Iterator[str]]] = {
    "text": as_text,
    "json": as_json,
    "sarif": as_sarif,
    "github": as_github,
    "markdown": as_markdown,
}


def _verdict(decision: Decision) -> str:
    against = f"against {decision.base[:12] or 'no commit'}"
    return f"gate: passed {against}" if decision.passed else f"gate: {counted(len(decision.blocks), 'block')} {against}"


def _impact(impact: ChangeImpact) -> str:
    apis = f"{'at least ' if impact.truncated else ''}{counted(len(impact.apis), 'public Python API')}"
    apis += f" and {counted(len(impact.bindings), 'binding')}"
    changed = counted(impact.changed_functions, "changed native function")
    if impact.changed_declarations:
        others = counted(impact.changed_declarations, "changed declaration")
        changed = f"{changed} and {others}" if impact.changed_functions else others
    return f"{apis} can reach the {changed}"


def _hidden(impact: ChangeImpact) -> list[str]:
    return [f"more could be hidden at {_place(gap)}: {gap.note}" for gap in impact.gaps[:_GAPS]]


def _changed(reach: AffectedApi) -> str:
    return reach.changed[0] + (f" and {len(reach.changed) - 1:,} more" if len(reach.changed) > 1 else "")


def _place(place: Block | Step) -> str:
    return at(place.path, place.line)


def _steps(block: Block) -> tuple[Step, ...]:
    """The last step is what went wrong, so it always shows."""
    return (*block.steps[:-1][: _STEPS - 1], *block.steps[-1:])


def _notes(decision: Decision) -> list[str]:
    return [*decision.notes[:_BLOCKS], *(line.strip() for line in _more(len(decision.notes) - _BLOCKS))]


def _more(count: int) -> list[str]:
    return [f"  and {count:,} more; --format json lists them all"] if count > 0 else []


def _command(name: str, properties: dict[str, str], lines: list[str]) -> str:
    def escaped(text: str, special: str) -> str:
        return re.sub(special, lambda match: f"%{ord(match[0]):02X}", visible(shortened(text, _WIDTH)))

    settings = ",".join(f"{key}={escaped(value, '[%:,]')}" for key, value in properties.items())
    return f"::{name} {settings}::" + "%0A".join(escaped(line, "%") for line in lines)


def _span(text: str) -> str:
    return code(shortened(text, _WIDTH))


def _prose(text: str) -> str:
    """A sentence that may hold source text. Any word that Markdown, or GitHub, could act on becomes code."""

    def inert(match: re.Match[str]) -> str:
        word = match[0].rstrip(".,;:") or match[0]
        if re.fullmatch(r"[^\W\d_]+(['-][^\W\d_]+)*", word):
            return match[0]
        return code(word[1:-1] if match[1] else word) + match[0][len(word) :]

    # Punctuation goes with the word before it: two spans with nothing between them would be read as one.
    return re.sub(r"`([^`]+)`[.,;:]*(?=\s|$)|\S+", inert, visible(shortened(text, _WIDTH)))
