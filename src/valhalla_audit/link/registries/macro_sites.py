"""Registrations that are written as macros, directly or through wrapper macros that no template lists.

REGISTER_KERNEL(Add, AddKernel);                   // the macro's arguments are the entry
LIBRARY_IMPL(ns, CPU, m) { m.impl("add", &add); }  // the calls in its body are
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Set
from functools import partial
from itertools import chain

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function, MacroUse
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.facts.schema_files import parse_signature
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.link.frames import Expansion
from valhalla_audit.link.registries.entries import RegistrationSite, RegistryEntry, resolved
from valhalla_audit.link.registries.keys import Keys, read_expression
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.link.registries.targets import Registered
from valhalla_audit.model.anchors import Step
from valhalla_audit.templates.registries import Registry

MAX_HELPERS = 3  # functions between a macro's body and a registration

_USE = "use:"
_CALLED = re.compile(r"\b([A-Za-z_]\w*)\s*\(")
_PLAIN_NAME = re.compile(r"[\w:]+")


class Wrappers:
    """Which macros lead, through their definitions, to which others."""

    def __init__(self, cpp: CppResolver) -> None:
        self._cpp = cpp
        self.memo = cpp.memo

    @property
    def used(self) -> list[str]:
        return sorted(key.removeprefix(_USE) for key in self._cpp.index.all_keys(_USE))

    @memoised("fact", [])
    def reached(self, name: str) -> list[str]:
        """The macro itself, and those that its expansion may use."""
        bodies, found = self._cpp.bodies, [name]
        for each in found:
            for define in () if bodies.meanings.of(each) else bodies.defines(each):
                found += [word for word in dict.fromkeys(_CALLED.findall(define.body)) if word not in found]
        return found

    def lines(self, use: MacroUse) -> list[Step]:
        """Every line of the definitions that a use is expanded with."""
        defines = (self._cpp.bodies.define(name, use.path, use.line) for name in self.reached(use.name))
        return [
            Step(define.path, line, f"in the macro {define.name}")
            for define in defines
            if define and not self._cpp.bodies.meanings.of(define.name)
            for line in range(define.line, define.end_line + 1)
        ]


class _Use(Struct):
    """A use of a registry's macro. `written` is what the source shows: the same use, or that of a wrapper."""

    macro: MacroUse
    written: MacroUse
    body: Function | None

    @property
    def handles(self) -> set[str]:
        return set(self.macro.arguments[-1:])

    def argument(self, number: int | None) -> str:
        arguments = self.macro.arguments
        return arguments[number] if number is not None and number < len(arguments) else ""


class MacroMatcher:
    def __init__(self, cpp: CppResolver, registry: Registry, keys: Keys, wrappers: Wrappers) -> None:
        self._cpp = cpp
        self._registry = registry
        self._keys = keys
        self._wrappers = wrappers
        self.memo = cpp.memo

    def entries(self) -> Iterator[RegistryEntry]:
        return (site.entry for use in self._uses() for site in self._sites(use))

    def resolve(self, entry: RegistryEntry) -> Expansion:
        uses = self._cpp.index.cpp(entry.path).uses
        around = (use for use in uses if use.line <= entry.line <= use.end_line and self._leads_here(use.name))
        # An entry that a helper function makes may come from a use of the macro in any file.
        return resolved(entry, (site for use in chain(around, self._uses()) for site in self._sites(use)))

    def _uses(self) -> Iterator[MacroUse]:
        paths = PathPatterns(self._registry.paths)
        for name in filter(self._leads_here, self._wrappers.used):
            yield from (use for use in self._cpp.catalogue.uses(name) if use.path in paths)

    def _leads_here(self, name: str) -> bool:
        return any(each in self._registry.macro for each in self._wrappers.reached(name))

    @memoised("fact", [])
    def _sites(self, written: MacroUse) -> list[RegistrationSite]:
        return list(self._search(written))

    def _search(self, written: MacroUse) -> Iterator[RegistrationSite]:
        is_direct = written.name in self._registry.macro
        facts = self._cpp.index.cpp(written.path) if is_direct else self._cpp.bodies.generated(written)
        for macro in [written] if is_direct else facts.uses:
            if macro.name in self._registry.macro:
                use = _Use(macro, written, None if macro.function is None else facts.functions[macro.function])
                if self._registry.call:
                    yield from self._calls(use, self._cpp.reading(use.body or macro), use.handles)
                else:
                    yield from self._itself(use)

    def _itself(self, use: _Use) -> Iterator[RegistrationSite]:
        registry, written = self._registry, use.written
        key = self._key(use)
        target = use.argument(registry.target) if isinstance(registry.target, int) else ""
        if key and target != "nullptr":
            shown = target.lstrip("&") if "[" not in target and target != "..." else "<lambda>"
            entry = self._entry(use, key, written.line, written.end_line, shown)
            yield RegistrationSite(entry, partial(self._target, use, entry))

    def _key(self, use: _Use) -> str:
        text = use.argument(self._registry.key)
        is_quoted = text.count('"') == 2 and text[0] == text[-1] == '"'
        if is_quoted or not text or self._registry.key_is == "word":
            return text.strip('"')
        reading, node = read_expression(self._cpp, text, Where(use.macro.path, use.macro.scope), use.macro.line)
        key = self._keys.value(reading, node) if node else None
        return key.text if key else ""

    def _calls(self, use: _Use, reading: Reading, handles: Set[str], depth: int = 0) -> Iterator[RegistrationSite]:
        """The registering calls in a macro's body.

        `handles` name the object that the macro gives its body. A function that is passed it registers too.
        """
        registry, path = self._registry, reading.body.path
        read = self._keys.value if registry.key_is == "value" else self._keys.word
        for call in (node for node in reading.nodes if isinstance(node, ir.Call) and not _is_on_class(node)):
            if ir.called_name(call) not in registry.call:
                for helper, handle in self._helpers(reading, call, handles) if depth < MAX_HELPERS else ():
                    yield from self._calls(use, self._cpp.reading(helper), {handle}, depth + 1)
            elif registry.key < len(call.arguments) and (key := read(reading, call.arguments[registry.key])):
                given = call.arguments[registry.target :][:1] if isinstance(registry.target, int) else ()
                given = call.arguments[registry.key + 1 :][-1:] if registry.target == "last" else given
                lines = [node.line for node in ir.walk(call) if node.line >= call.callee.line]
                first = key.written.line if key.written.path == path and key.written.line in lines else lines[0]
                shown = spell(_unwrapped(given[0])).lstrip("&") if given else ""
                entry = self._entry(use, key.text, first, max(lines), shown, self._label(call), path)
                yield RegistrationSite(entry, partial(self._expressions, use, entry, reading, given))

    def _helpers(self, reading: Reading, call: ir.Call, handles: Set[str]) -> Iterator[tuple[Function, str]]:
        for at, argument in enumerate(map(ir.bare, call.arguments)):
            if isinstance(argument, ir.Name) and argument.text in handles:
                for callee in targets(reading, reading.select(call)).callees:
                    yield from ((callee.function, p.name) for p in parameters(callee.function.parameters)[at : at + 1])

    def _label(self, call: ir.Call) -> str:
        """The back end that stands before the function, as in `impl("f", kCPU, g)` or `impl("f", dispatch(CPU, g))`."""
        given = call.arguments[self._registry.key + 1 :] if self._registry.backend_in_call else ()
        while len(given) == 1 and isinstance(given[0], ir.Call):
            given = given[0].arguments
        first = given[0] if len(given) > 1 else None
        return re.sub(r"^k(?=[A-Z])", "", first.last) if isinstance(first, ir.Name) else ""

    def _entry(
        self, use: _Use, key: str, line: int, end_line: int, target: str, label: str = "", path: str = ""
    ) -> RegistryEntry:
        registry, macro, overload = self._registry, use.macro, ""
        path, namespace = path or macro.path, use.argument(registry.namespace_argument)
        namespace = self._cpp.bodies.expanded(namespace, macro.path, macro.line)
        if namespace and (signature := parse_signature(key.strip())):
            key = signature.name if "::" in signature.name else f"{namespace}::{signature.name}"
            overload = signature.overload
        label = label or registry.backend or use.argument(registry.backend_argument).strip('"').rpartition("::")[2]
        condition = self._cpp.catalogue.condition(path, line)
        return RegistryEntry(registry.id, key, path, line, end_line, condition, label, overload, target)

    def _target(self, use: _Use, entry: RegistryEntry) -> Expansion:
        target, registered = self._registry.target, self._registered(use, entry)
        if target is None:
            return Expansion()
        if target == "body":
            if use.body:
                registered.add(self._cpp.frame(use.body), entry.short_key)
            return registered.result()
        # Most registrations simply name a class, and need not be lowered.
        if _PLAIN_NAME.fullmatch(entry.target) and self._registry.runs:
            named = self._cpp.names.type(entry.target, Where(use.macro.path, use.macro.scope))
            if named.cls:
                registered.add_class(named, entry.target.rpartition("::")[2])
                return registered.result()
        reading = self._cpp.reading(use.macro)
        calls = [node for node in ir.walk(reading.body.block, lambdas=False) if isinstance(node, ir.Call)]
        if target == "chained":
            given = [each for call in reversed(calls) if isinstance(call.callee, ir.Member) for each in call.arguments]
        else:
            given = [each for call in calls if ir.called_name(call) == use.macro.name for each in call.arguments]
            given = given[-1:] if target == "last" else given[target : target + 1]
        return self._expressions(use, entry, reading, given)

    def _expressions(
        self, use: _Use, entry: RegistryEntry, reading: Reading, given: Sequence[ir.Expression]
    ) -> Expansion:
        registered = self._registered(use, entry)
        for each in given:
            registered.add_expression(reading, each)
        return registered.result()

    def _registered(self, use: _Use, entry: RegistryEntry) -> Registered:
        wrappers = self._wrappers.lines(use.written) if use.written is not use.macro else []
        on_line = self._cpp.words_on(entry.path, entry.line)
        token = next((word for word in (entry.short_key, use.written.name, *on_line) if word in on_line), "")
        return Registered(self._cpp, entry, self._registry.runs, token, wrappers)


def _is_on_class(call: ir.Call) -> bool:
    """Whether a call is chained to `class_(...)`, whose methods are bound with the same words as operators are."""
    while isinstance(call.callee, ir.Member) and isinstance(call.callee.base, ir.Call):
        call = call.callee.base
    return ir.called_name(call) == "class_"


def _unwrapped(node: ir.Expression) -> ir.Expression:
    while isinstance(node := ir.bare(node), ir.Call) and node.arguments:
        node = node.arguments[-1]
    return node
