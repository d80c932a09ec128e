"""Try the rules of a sketch's `valhalla.toml` against its markers: `violated`, with any confidence, and `unknown`."""

from support import marked, project


def findings(folder, sketch, **request):
    with project(folder, sketch, **request) as opened:
        return opened.checked.findings


def check_rule(folder, sketch, **request):
    """The marked lines must be exactly those of the findings that do not hold. Confidence is high unless marked."""
    found = findings(folder, sketch, **request)
    violated = {(f.path, f.line): f.confidence for f in found if f.verdict == "violated"}
    assert violated == {place: text or "high" for place, text in marked(sketch, "violated").items()}, found
    assert {(f.path, f.line) for f in found if f.verdict == "unknown"} == set(marked(sketch, "unknown")), found
    return found


def verdicts(found):
    return {finding.rule: finding.verdict for finding in found}


def at(found, line):
    return next(finding for finding in found if finding.line == line)
