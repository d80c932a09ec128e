"""How one plan departs from another, in the ways that could hide something."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from valhalla_audit.model.text import shortened
from valhalla_audit.templates import loader
from valhalla_audit.templates.merging import merge
from valhalla_audit.templates.plan import Plan

# More of these can only show more. Any section that is not named here counts as able to hide.
_ONLY_WIDEN = frozenset({"entries", "include", "rule", "requirement", "claim"})
_NO_EVIDENCE = ("gate", "with", "fold")
_SECTION = re.compile(r"(?:adds to|drops from|reorders|sets) ([\w.]+)")
_WIDTH = 160


def hidden_by(plan: Plan, own: Plan) -> list[str]:
    hidden = [f"has -D {macro}" for macro in plan.defines if macro not in own.defines]
    hidden += [f"has -U {macro}" for macro in plan.undefines if macro not in own.undefines]
    theirs, ours = (msgspec.json.decode(msgspec.json.encode(each.settings)) for each in (plan, own))
    for settings in (theirs, ours):
        settings.pop("link_base", None)
    return hidden + list(_departures("", theirs, ours))


def _departures(key: str, theirs: Any, ours: Any) -> Iterator[str]:
    if theirs == ours:
        return
    if isinstance(theirs, dict | None) and isinstance(ours, dict | None):
        theirs, ours = theirs or {}, ours or {}
        for name in {**ours, **theirs}:
            yield from _departures(f"{key}.{name}" if key else name, theirs.get(name), ours.get(name))
    elif isinstance(theirs, list | None) and isinstance(ours, list | None):
        yield from _list_departures(key, theirs or [], ours or [])
    else:
        yield f"sets {key} to {_shown(theirs)}, not {_shown(ours)}"


def _list_departures(key: str, theirs: list[Any], ours: list[Any]) -> Iterator[str]:
    own_ids = {item["id"] for item in ours if isinstance(item, dict) and "id" in item}
    for item in theirs:
        cancels = str(item).startswith("!") or (isinstance(item, dict) and item.get("id") in own_ids)
        if item not in ours and (cancels or key not in _ONLY_WIDEN):
            yield f"adds to {key}: {_shown(item)}"
    yield from (f"drops from {key}: {_shown(item)}" for item in ours if item not in theirs)
    if key != "entries" and [item for item in theirs if item in ours] != [item for item in ours if item in theirs]:
        yield f"reorders {key}, in which a later item wins"


def _shown(value: Any) -> str:
    return "the default" if value is None else shortened(json.dumps(value, ensure_ascii=False), _WIDTH)


def altered_sections(plan: Plan) -> list[str]:
    """Where a plan could hide more than the built-in templates that it names, which needs no source to tell."""
    origins = [loader.TemplateHome("built-in", name) for name in plan.templates if name in loader.built_in_names()]
    own = Plan(settings=merge(file.document for file in loader.load(origins)))
    found = (_SECTION.match(each) for each in hidden_by(plan, own))
    return sorted({each[1] for each in found if each and not each[1].startswith(_NO_EVIDENCE)})
