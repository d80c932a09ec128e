"""The findings, for a code scanning service."""

from collections.abc import Iterator

from valhalla_audit.checks import waivers
from valhalla_audit.flow import survey
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.sarif import to_sarif


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    result = context.result
    version = context.terms.version
    settings = context.plan.settings
    rules = [*settings.rule, *(rule for table in settings.options for rule in (table.unread_rule, table.python_rule))]
    sarif = to_sarif(
        result.findings,
        version=version,
        category="audit",
        prefix=result.revision.prefix,
        descriptions=survey.RULES | waivers.RULES | {rule.id: rule.text for rule in rules},
    )
    yield "evidence/findings.sarif", sarif
