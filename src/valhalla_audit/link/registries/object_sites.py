"""Registrations that are chained to an object which is built outside functions: `Registrar().op("name", &f)`."""

from collections.abc import Iterator
from functools import partial

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.schema_files import parse_signature
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.frames import Expansion
from valhalla_audit.link.registries.entries import RegistrationSite, RegistryEntry, resolved
from valhalla_audit.link.registries.keys import Keys
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.link.registries.targets import Registered
from valhalla_audit.templates.registries import Registry


class ObjectMatcher:
    def __init__(self, cpp: CppResolver, registry: Registry, keys: Keys) -> None:
        self._cpp = cpp
        self._registry = registry
        self._keys = keys

    def entries(self) -> Iterator[RegistryEntry]:
        paths = {path for name in self._registry.object for path in self._cpp.catalogue.mentioning(name)}
        for path in filter(PathPatterns(self._registry.paths).__contains__, sorted(paths)):
            yield from (site.entry for site in self._sites(path))

    def resolve(self, entry: RegistryEntry) -> Expansion:
        return resolved(entry, self._sites(entry.path))

    def _sites(self, path: str) -> Iterator[RegistrationSite]:
        cpp, registry = self._cpp, self._registry
        for variable in cpp.catalogue.active([each for each in cpp.index.cpp(path).variables if each.value]):
            if not any(name in variable.type or cpp.bodies.mentions(variable, name) for name in registry.object):
                continue
            reading = cpp.reading(variable)
            for call in (
                node for node in (reading.body.value, *reading.nodes) if isinstance(node, ir.Call | ir.Braces)
            ):
                is_registering = isinstance(call, ir.Braces) or ir.called_name(call) in (
                    *registry.call,
                    *registry.object,
                )
                given = call.items if isinstance(call, ir.Braces) else call.arguments
                key = self._keys.value(reading, given[0]) if is_registering and given[1:] else None
                if key and (signature := parse_signature(key.text)):
                    line, last = given[0].line, max(node.line for node in ir.walk(given[-1]))
                    shown = "<lambda>" if isinstance(given[-1], ir.Lambda) else spell(given[-1]).lstrip("&")
                    condition = cpp.catalogue.condition(path, line)
                    entry = RegistryEntry(
                        registry.id, signature.name, path, line, max(line, last), condition, registry.backend,
                        signature.overload, shown,
                    )  # fmt: skip
                    yield RegistrationSite(entry, partial(self._target, entry, reading, given[-1]))

    def _target(self, entry: RegistryEntry, reading: Reading, given: ir.Expression) -> Expansion:
        registered = Registered(self._cpp, entry, self._registry.runs, entry.short_key)
        registered.add_expression(reading, given)
        return registered.result()
