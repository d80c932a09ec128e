"""What every matcher finds: keys at places, and the edges from each to what it registers."""

from collections.abc import Callable, Iterable
from typing import Protocol

from msgspec import Struct, structs

from valhalla_audit.link.frames import Expansion, FrameEdge, FrameStop


class Registration(Struct, frozen=True, array_like=True, cache_hash=True):
    """One key of one registry or schema. Entries are cached, so they hold only what finding a key takes."""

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

    def unplaced(self) -> "Registration":
        return structs.replace(self, line=0, end_line=0)


class Join(FrameEdge, frozen=True):
    """An edge from a schema entry, which names its functions for several back ends at once."""

    labels: tuple[str, ...] = ()


class Unjoined(FrameStop, frozen=True):
    """A function that a schema entry names for some back ends, and that the audited files do not define."""

    labels: tuple[str, ...] = ()


class RegistrationSite(Struct):
    """An entry, with the way to resolve what it registers."""

    entry: Registration
    resolve: Callable[[], Expansion] = Expansion


class SiteMatcher(Protocol):
    """Finds the entries of one table."""

    def entries(self) -> Iterable[Registration]: ...

    def resolve(self, entry: Registration) -> Expansion: ...


def resolved(entry: Registration, sites: Iterable[RegistrationSite]) -> Expansion:
    """What the site of a cached entry registers."""
    return next((site.resolve() for site in sites if site.entry == entry), Expansion())


def loosely(key: str) -> str:
    """Equal for `log_add` and `LogAdd`."""
    return key.replace("_", "").lower()
