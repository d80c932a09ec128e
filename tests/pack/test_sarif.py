import json

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Finding
from valhalla_audit.pack import sarif


def finding(**fields):
    defaults = {"rule": "leak", "verdict": "violated", "severity": "error", "confidence": "high", "message": "lost"}
    return Finding(**{**defaults, "path": "a b.cc", "line": 3, "fingerprint": "f1", **fields})


def run_of(*findings, **options):
    (run,) = json.loads(sarif.to_sarif(findings, version="1.0", category="audit", **options))["runs"]
    return run


def test_a_finding_has_its_rule_place_fingerprint_and_flow():
    run = run_of(finding(steps=(Step("a.cc", 1, "allocated"),)), prefix="lib/", descriptions={"leak": "Free it."})
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][0]["help"] == {"text": "Free it."}
    assert run["automationDetails"]["id"] == "valhalla/audit/lib/"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "lib/a%20b.cc"
    assert result["partialFingerprints"] == {"primaryLocationLineHash": "f1"}
    (step,) = result["codeFlows"][0]["threadFlows"][0]["locations"]
    assert step["location"]["message"]["text"] == "allocated"


def test_only_a_violation_fails_and_a_waived_one_opens_no_alert():
    run = run_of(finding(verdict="holds"), finding(verdict="unknown"), finding(waiver="known"), finding())
    assert [(result["kind"], result["level"], "suppressions" in result) for result in run["results"]] == [
        ("fail", "error", False),
        ("open", "none", False),
    ]
    assert [each["suppressions"][0]["justification"] for each in run["properties"]["waived"]] == ["known"]


def test_a_finding_without_a_place_has_no_line_zero():
    (location,) = run_of(finding(path="", line=0))["results"][0]["locations"]
    assert location["physicalLocation"] == {"artifactLocation": {"uri": ".", "uriBaseId": "%SRCROOT%"}}


def test_source_text_is_neither_a_placeholder_nor_a_link():
    assert run_of(finding(message="table[0](x) {0}"))["results"][0]["message"]["text"] == "table[0] (x) {{0}}"


def test_past_the_limit_the_most_pressing_stay_and_the_rest_are_counted():
    run = run_of(*[finding(confidence="low")] * sarif.MAX_RESULTS, finding(rule="sure"))
    assert len(run["results"]) == sarif.MAX_RESULTS
    assert run["results"][0]["ruleId"] == "sure"
    assert run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"].startswith("1 finding left out")


def test_long_flows_keep_their_end_and_the_file_stays_small(monkeypatch):
    monkeypatch.setattr(sarif, "MAX_BYTES", 500_000)
    long = finding(steps=tuple(Step("a.cc", line) for line in range(1, 2001)))
    results = run_of(*[long] * 10)["results"]
    flow = results[0]["codeFlows"][0]["threadFlows"][0]["locations"]
    assert (len(flow), flow[-1]["location"]["physicalLocation"]["region"]["startLine"]) == (sarif.MAX_STEPS, 2000)
    assert len(results) == 4
