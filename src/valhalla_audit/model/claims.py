"""Statements in words, and how far the rules behind them bear them out."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.findings import Verdict

Standing = Literal["corroborated", "supported", "refuted", "unknown"]


class ClaimRow(Struct, frozen=True, kw_only=True):
    """A row of `claims.csv`: one rule of one claim. `anchors` counts the claim's independent anchors that agree."""

    claim: str
    text: str
    verdict: Standing
    anchors: int
    rule: str
    rule_verdict: Verdict
    path: str
    line: int
    message: str
