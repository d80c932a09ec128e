"""Requirements in words, anchored to the code that serves them."""

from typing import Literal

from msgspec import Struct

Status = Literal[
    "reached",  # a chain leads from the Python name to the native function
    "located",  # the native function exists, and no Python name was given
    "not reached",  # both exist, but no chain was found; that does not prove that there is none
    "no match",  # a selector matches nothing, or a Python name is ambiguous
]


class Anchored(Struct, frozen=True, kw_only=True):
    """A row of `requirements.csv`. It says where a requirement lives, not that it is met."""

    requirement: str
    text: str
    status: Status
    python_name: str = ""
    python_signature: str = ""
    python_path: str = ""
    python_line: int = 0
    native_symbol: str = ""
    native_path: str = ""
    native_line: int = 0
    condition: str = ""
    commit: str = ""
