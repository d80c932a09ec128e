"""The types that all matchers share: a registration, and the edges from it to what it registers."""

from collections.abc import Callable, Iterable
from typing import Protocol

from msgspec import Struct, structs

from valhalla_audit.link.frames import Expansion, FrameEdge, FrameStop


class RegistryEntry(Struct, frozen=True, array_like=True, cache_hash=True):
    """One entry of a registry or a schema: a key at a place.

    Entries are cached, so they hold only what is needed to find a key.
    """

    table: str  # the id of the `[[registry]]` or `[[schema]]`
    key: str
    path: str
    line: int
    end_line: int
    condition: str = ""
    label: str = ""  # the back end, as the registration spells it
    overload: str = ""
    target: str = ""  # as spelled

    @property
    def short_key(self) -> str:
        return self.key.rpartition("::")[2]

    def unplaced(self) -> "RegistryEntry":
        """The entry without its line numbers, which stays equal when lines move."""
        return structs.replace(self, line=0, end_line=0)


class Join(FrameEdge, frozen=True):
    """An edge from a schema entry to an implementation, with the `labels` of the back ends that it serves."""

    labels: tuple[str, ...] = ()


class Unjoined(FrameStop, frozen=True):
    """The stop for a function that a schema entry names for some back ends, and the audited files do not define."""

    labels: tuple[str, ...] = ()


class RegistrationSite(Struct):
    """An entry, with a function that resolves what it registers."""

    entry: RegistryEntry
    resolve: Callable[[], Expansion] = Expansion


class SiteMatcher(Protocol):
    """Finds the entries of one `[[registry]]` or `[[schema]]` table, and resolves each to edges and stops."""

    def entries(self) -> Iterable[RegistryEntry]: ...

    def resolve(self, entry: RegistryEntry) -> Expansion: ...


def resolved(entry: RegistryEntry, sites: Iterable[RegistrationSite]) -> Expansion:
    """What the site of a cached entry registers."""
    return next((site.resolve() for site in sites if site.entry == entry), Expansion())


def loosely(key: str) -> str:
    """A key without case or underscores, so that `log_add` and `LogAdd` compare equal."""
    return key.replace("_", "").lower()
