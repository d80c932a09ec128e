"""Findings as SARIF 2.1.0, within what GitHub's code scanning accepts and shows."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

import msgspec

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.text import counted, shortened, visible
from valhalla_audit.pack.reach_words import some_of

MAX_RESULTS = 5_000
MAX_STEPS = 1_000
MAX_BYTES = 9_000_000  # GitHub takes 10 MB after compression, whose result varies by machine
_MAX_TEXT = 1_024
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_VERDICTS = ("violated", "unknown", "holds")
_SEVERITIES = ("error", "warning", "note")

Json = dict[str, object]


def to_sarif(
    findings: Sequence[Finding],
    *,
    version: str,
    category: str,
    prefix: str = "",
    descriptions: Mapping[str, str] | None = None,
) -> bytes:
    """One run. Findings that hold are left out, and past the limits so are the least pressing, with a notice.

    GitHub opens an alert for a suppressed result too, so waived findings stand apart, in the run's `waived` property.
    An upload replaces the last one of its `category`. `prefix` is the source's folder within its repository, and
    `descriptions` says in a sentence what each rule asks.
    """
    reported = sorted((finding for finding in findings if finding.verdict != "holds"), key=urgency)
    results: list[msgspec.Raw] = []
    waived: list[msgspec.Raw] = []
    rules: dict[str, Json] = {}
    size = 0
    for finding in reported[:MAX_RESULTS]:
        result = msgspec.json.encode(_result(finding, prefix))
        rule = None if finding.rule in rules else _rule(finding, (descriptions or {}).get(finding.rule, ""))
        size += len(result) + len(msgspec.json.encode(rule))
        if size > MAX_BYTES:
            break
        (waived if finding.waiver else results).append(msgspec.Raw(b"\n" + result))
        if rule:
            rules[finding.rule] = rule
    run: Json = {
        "tool": {"driver": {"name": "Valhalla", "version": version, "rules": [rules[key] for key in sorted(rules)]}},
        "automationDetails": {"id": f"valhalla/{category}/{prefix}"},
        "invocations": [_invocation(len(reported) - len(results) - len(waived))],
        "results": results,
    }
    if waived:
        run["properties"] = {"waived": waived}
    return msgspec.json.encode({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}) + b"\n"


def urgency(finding: Finding) -> tuple[bool, bool, int, int]:
    """A sort key that puts first what a reader should see first."""
    return (
        not finding.confident,
        bool(finding.waiver),
        _VERDICTS.index(finding.verdict),
        _SEVERITIES.index(finding.severity),
    )


def _rule(finding: Finding, description: str) -> Json:
    text = {"text": shortened(visible(description or finding.rule), _MAX_TEXT)}
    return {
        "id": finding.rule,
        "shortDescription": text,
        "fullDescription": text,
        "help": text,
        "defaultConfiguration": {"level": finding.severity},
    }


def _result(finding: Finding, prefix: str) -> Json:
    violated = finding.verdict == "violated"
    condition = f" Compiled when: {finding.condition}" if finding.condition else ""
    properties: Json = {"verdict": finding.verdict, "confidence": finding.confidence}
    caveats = f" Not certain: {'; '.join(finding.caveats)}." if finding.caveats else ""
    reached = ""
    if finding.apis:
        properties |= {"apis": finding.apis, "apiCount": finding.api_count}
        reached = f" Reached from: {some_of(finding.apis, finding.api_count)}"
    result: Json = {
        "ruleId": finding.rule,
        "kind": "fail" if violated else "open",
        "level": finding.severity if violated else "none",
        "message": _message(finding.message + caveats + condition + reached),
        "locations": [_location(Step(finding.path, finding.line), prefix)],
        # GitHub tells one alert from another by this key alone.
        "partialFingerprints": {"primaryLocationLineHash": finding.fingerprint},
        "properties": properties,
    }
    if finding.steps:
        steps = (*finding.steps[:-1][: MAX_STEPS - 1], finding.steps[-1])
        flow = [{"location": _location(step, prefix)} for step in steps]
        result["codeFlows"] = [{"threadFlows": [{"locations": flow}]}]
    if finding.waiver:
        result["suppressions"] = [{"kind": "external", "justification": finding.waiver}]
    return result


def _location(step: Step, prefix: str) -> Json:
    """GitHub refuses a result with no file, so one about the whole tree stands on the source's folder."""
    uri = quote(prefix + step.path, errors="surrogateescape") or "."
    physical: Json = {"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}}
    if step.line:
        physical["region"] = {"startLine": step.line}
    return {"physicalLocation": physical, **({"message": _message(step.note)} if step.note else {})}


def _message(text: str) -> Json:
    """SARIF reads `{0}` as a placeholder and `[a](b)` as a link."""
    text = shortened(visible(text), _MAX_TEXT)
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _invocation(left_out: int) -> Json:
    invocation: Json = {"executionSuccessful": True}
    if left_out:
        text = f"{counted(left_out, 'finding')} left out to stay within GitHub's limits; the JSON output has them all."
        invocation["toolExecutionNotifications"] = [{"level": "warning", "message": {"text": text}}]
    return invocation
