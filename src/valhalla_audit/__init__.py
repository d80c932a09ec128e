"""Valhalla audits Python + C++ code bases without building them.

What this module exports is the whole public API. It is loaded on first use, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from valhalla_audit.api import audit, trace
    from valhalla_audit.model.chain import Chain
    from valhalla_audit.model.errors import CannotCheckError, InputError, ValhallaError
    from valhalla_audit.model.result import Result
    from valhalla_audit.verifier import Verification, verify
    from valhalla_audit.verifier.graphs import Pack

__all__ = [
    "CannotCheckError",
    "Chain",
    "InputError",
    "Pack",
    "Result",
    "ValhallaError",
    "Verification",
    "audit",
    "trace",
    "verify",
]

_HOMES = ("model.errors", "model.chain", "model.result", "verifier.graphs", "api", "verifier")


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
