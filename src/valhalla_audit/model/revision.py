"""Which source was read."""

from msgspec import Struct


class Revision(Struct, frozen=True, kw_only=True):
    """The commit that a snapshot stands on. All fields are empty for a plain folder."""

    commit: str = ""
    prefix: str = ""  # the source's folder within its repository, ending in "/"
    differing: tuple[str, ...] = ()  # audited files that are changed, added or missing against the commit
