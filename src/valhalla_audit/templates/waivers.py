"""Findings that a project accepts, each with its reason."""

from msgspec import Struct


class Waiver(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[waiver]]` table. It covers the findings that match every key given.

    `rule` and `function` may hold `*`; `function` may be the end of a qualified name; `path` is as in `.gitignore`.
    """

    reason: str
    rule: str = ""
    path: str = ""
    function: str = ""
    fingerprint: str = ""

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("a waiver needs a reason")
        if not self.rule.strip() and not self.fingerprint.strip():
            raise ValueError("a waiver needs the key 'rule' or the key 'fingerprint'")
