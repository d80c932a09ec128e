"""What the spelling of a name says about it."""

import re

from valhalla_audit.model.text import humps

_CAMEL = re.compile(r"[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}")
_FAMILY = re.compile(r"[A-Z][A-Z\d]*_|[a-z]+(?=[A-Z])")
_ACRONYM = re.compile(r"[A-Z]{3}")
_STAND_INS = frozenset({"my", "your", "foo", "bar", "baz", "xx", "xxx", "xxxx", "yyy", "zzz", "example", "some"})


def looks_like_code(word: str) -> bool:
    """Whether no sentence would spell a word so."""
    return "_" in word.strip("_") or (len(word) > 3 and _CAMEL.search(word) is not None)


def is_stand_in(name: str) -> bool:
    """Whether a name is a placeholder for whatever the reader will write, such as `MyPass` or `xxx_kernel.cc`."""
    return not _STAND_INS.isdisjoint(humps(name)) or name.endswith(("_N", "_X"))


def family(name: str) -> str:
    """The prefix by which a library marks its macros or functions: `VENDOR_` or `vendor`; empty for other names."""
    match = _FAMILY.match(name)
    return match[0] if match else ""


def has_acronym(name: str) -> bool:
    return _ACRONYM.search(name) is not None
