"""The kinds of `[[rule]]` table. The key `kind` says which one a table is."""

from valhalla_audit.templates.rule_base import RuleBase


class ReviewRule(RuleBase, frozen=True, kw_only=True, tag="review"):
    """A rule that code cannot decide. `anchors` name the places for a person to read."""

    anchors: tuple[str, ...] = ()


Rule = ReviewRule
