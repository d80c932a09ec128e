"""How sources become extensions: the functions that declare one, and what a project states itself."""

from msgspec import Struct


class _Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Extension(_Table, frozen=True, kw_only=True):
    """An `[[extension]]` table: what one module is built from, where the build files cannot be read.

    `name` is the dotted name that Python imports, or empty for a plain library. Paths are relative to the source, and
    may hold `*` and `**`. A definition is `NAME` or `NAME=VALUE`.
    """

    name: str = ""
    sources: tuple[str, ...]
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.name and not all(part.isidentifier() for part in self.name.split(".")):
            raise ValueError(f"{self.name!r} is not the dotted name of a module")
        if not self.sources or not all(self.sources):
            raise ValueError("an extension needs the paths of its 'sources'")


class Builder(_Table, frozen=True, kw_only=True):
    """A `[[builder]]` table: Python functions that take an extension's name, and then its sources.

    `name_macro` is a macro that they define as the last part of the name. With `loads`, they return the module.
    """

    call: tuple[str, ...]
    name_macro: str = ""
    loads: bool = False
