"""Read a library's table of options, and find those that nothing looks up."""

from collections import Counter

from msgspec import Struct, structs

from valhalla_audit.checks.arguments import argument_values
from valhalla_audit.checks.inspection import EVERYWHERE, CallSite, Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.possible_values import PossibleValue, values_of
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Enum, Function
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.link.cpp import constants
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.options import Option
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.options import OptionTable


class OptionListing(Struct):
    """The options of one table. `unread` is the outcome of the rule that every option is looked up."""

    options: list[Option]
    unread: Outcome


def read_table(table: OptionTable, inspection: Inspection) -> OptionListing:
    calls, doubts = inspection.calls(table, Patterns(table.calls))
    keys = [_keys(table, call, inspection) for call in calls]
    shared = Counter(key for found in keys for key in found)
    options = []
    for call, candidates in zip(calls, keys, strict=True):
        name = _fixed(call, table.name, inspection)
        if isinstance(name, str):
            key = next((key for key in candidates if shared[key] == 1), "")
            options.append(_option(table, call, name, key, inspection))
        else:
            doubts.append(inspection.site(call, "the name of this option is not a constant"))
    return _with_reads(table, OptionListing(options, Outcome(doubts=doubts)), inspection)


def _option(table: OptionTable, call: CallSite, name: str, key: str, inspection: Inspection) -> Option:
    use = call.use
    kind = use.written_type if use.constructs else ""
    for function in use.declarations if not kind and table.default is not None else ():
        taken = parameters(function.parameters)[table.default :] if isinstance(function, Function) else ()
        kind = taken[0].type if taken else kind
    named = use.arguments[table.name] if table.name < len(use.arguments) else use.node
    return Option(
        table=table.id,
        name=name,
        type=kind,
        default=_fixed(call, table.default, inspection),
        min=_fixed(call, table.min, inspection),
        max=_fixed(call, table.max, inspection),
        key=key,
        path=use.path,
        line=named.line,
        condition=use.reading.condition(use.node),
    )


def _fixed(call: CallSite, position: int | None, inspection: Inspection) -> constants.Value | None:
    values = (
        {value.constant for value in argument_values(call, position, inspection)} if position is not None else set()
    )
    value = values.pop() if len(values) == 1 else None
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def _keys(table: OptionTable, call: CallSite, inspection: Inspection) -> list[str]:
    """The enumerators in the row of a braced table that holds the call, then those among its arguments."""
    use = call.use
    rows = (parent for parent, _ in inspection.guards(use.reading).ancestors(use.node) if isinstance(parent, ir.Braces))
    others = (each for at, each in enumerate(use.arguments) if at not in (table.default, table.min, table.max))
    beside = (*next((row.items for row in rows), ()), *others)
    names = (each for each in beside if isinstance(each, ir.Name))
    return list(dict.fromkeys(n.text for n in names if any(isinstance(f, Enum) for f in use.reading.find(n).facts)))


def _with_reads(table: OptionTable, found: OptionListing, inspection: Inspection) -> OptionListing:
    if not table.read_by:
        return found
    calls, doubts = inspection.calls(EVERYWHERE, Patterns(table.read_by))
    given = [(call, value) for call in calls for value in _given(call, inspection)]
    computed = [Step(c.use.path, c.use.line, f"looks up {v}, which may be any") for c, v in given if not v.is_known]
    computed += [Step(doubt.path, doubt.line, doubt.message) for doubt in doubts]
    for number, option in enumerate(found.options):
        read = next((call.use for call, value in given if _names(value, option)), None)
        site = Site(path=option.path, line=option.line, subject=option.name, message=f"{option.name} is looked up")
        if read:
            found.options[number] = structs.replace(option, read_path=read.path, read_line=read.line)
            found.unread.kept.append(site)
        else:
            message = f"the option {option.name} is declared, but no call of {Patterns(table.read_by)} names it"
            site = structs.replace(site, message=message, steps=tuple(dict.fromkeys(computed)))
            site = structs.replace(site, confidence="medium") if computed else site
            (found.unread.violations if calls else found.unread.doubts).append(site)
    return found


def _given(call: CallSite, inspection: Inspection) -> list[PossibleValue]:
    """The constants that a look-up is given; failing any, whatever else it is given."""
    values = [
        value for each in call.use.arguments for value in values_of(inspection, call.use.reading, each, call.use.last)
    ]
    return [value for value in values if value.is_known] or values


def _names(value: PossibleValue, option: Option) -> bool:
    if value.constant == option.name:
        return True
    return bool(option.key) and any(
        Patterns([option.key]).matches(n) or Patterns([n]).matches(option.key) for n in value.names
    )
