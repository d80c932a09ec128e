"""Merge templates, whatever sections they hold."""

from collections.abc import Iterable
from typing import Any

import msgspec

from valhalla_audit.templates.macros import Macro
from valhalla_audit.templates.schema import Template

# These describe one file, and mean nothing once it is merged with others.
_OWN_KEYS = frozenset({"description", "extends", "detect"})


def merge(tables: Iterable[dict[str, Any]]) -> Template:
    """Join valid TOML documents in order. They are merged as written, so that a stated default still wins."""
    merged: dict[str, Any] = {}
    for table in tables:
        merged = _joined(merged, {key: value for key, value in table.items() if key not in _OWN_KEYS})
    return _with_opaque_matchers(msgspec.convert(merged, Template))


def _with_opaque_matchers(template: Template) -> Template:
    """A macro that registers or dispatches must stay unexpanded, for its matcher to see it inside a wrapper."""
    names = [name for registry in template.registry for name in registry.macro]
    names += [name for dispatch in template.dispatch for name in dispatch.call if name.isidentifier()]
    opaque = (Macro(names=tuple(dict.fromkeys(names)), means="opaque"),) if names else ()
    return msgspec.structs.replace(template, macro=opaque + template.macro)


def _joined(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _joined(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        restated = {_identity(item) for item in later}
        return [item for item in earlier if _identity(item) not in restated] + later
    return later


def _identity(item: Any) -> str:
    """A table with an `id` replaces an earlier one with that id; anything else replaces only its equal."""
    return repr(("id", item["id"]) if isinstance(item, dict) and "id" in item else item)
