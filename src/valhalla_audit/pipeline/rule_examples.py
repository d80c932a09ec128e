"""Try a rule on its own examples, each in a tree that holds nothing else."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from valhalla_audit.model.findings import Verdict
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.plan import Plan
from valhalla_audit.templates.rules import Rule
from valhalla_audit.templates.schema import Template


def example_faults(rule: Rule, settings: Template) -> Iterator[str]:
    """An example stands in no folder, so every `paths` is set aside."""
    options = tuple(structs.replace(table, paths=()) for table in settings.options)
    alone = structs.replace(settings, rule=(structs.replace(rule, paths=()),), claim=(), options=options, exclude=())
    trials: list[tuple[str, str, Verdict]] = [
        ("bad_example", rule.bad_example, "violated"),
        ("good_example", rule.good_example, "holds"),
    ]
    for key, example, wanted in trials:
        if example:
            with TemporaryDirectory() as folder:
                Path(folder, "example.cpp").write_text(example, encoding="utf-8")
                with open_project(Path(folder), plan=Plan(settings=alone)) as project:
                    first = next(finding for finding in project.checked.findings if finding.rule == rule.id)
            if first.verdict != wanted:
                yield f"its {key} gives '{first.verdict}', not '{wanted}': {first.message}"
