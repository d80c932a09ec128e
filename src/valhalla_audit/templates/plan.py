"""Everything besides the source that decides what an audit finds."""

from msgspec import Struct

from valhalla_audit.templates.schema import Template


class Request(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What the user typed."""

    entries: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()  # `NAME` or `NAME=VALUE`
    undefines: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class Plan(Struct, frozen=True, kw_only=True):
    """A request, merged with the templates that apply and the project's own settings."""

    templates: tuple[str, ...] = ()
    settings: Template = Template()
    defines: tuple[str, ...] = ()
    undefines: tuple[str, ...] = ()
    link_base: str = ""  # the repository's web address, for permanent links
