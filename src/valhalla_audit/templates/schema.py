"""The template language: built-in templates and a project's `valhalla.toml` share it."""

from msgspec import Struct

from valhalla_audit.templates.macros import Macro


class Template(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """One TOML file, or several merged."""

    description: str = ""
    extends: tuple[str, ...] = ()
    entries: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    secondary: tuple[str, ...] = ()
    fold: tuple[str, ...] = ()
    macro: tuple[Macro, ...] = ()
