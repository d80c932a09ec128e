"""Everything besides the source that decides what an audit finds."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from valhalla_audit.templates import loader
from valhalla_audit.templates.compile_commands import extension_tables
from valhalla_audit.templates.detection import ListedTree
from valhalla_audit.templates.merging import merge
from valhalla_audit.templates.schema import Template


class Request(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What the user typed."""

    entries: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()  # `NAME` or `NAME=VALUE`
    undefines: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    compile_commands: tuple[str, ...] = ()  # files
    quick: bool = False


class Plan(Struct, frozen=True, kw_only=True):
    """A request, merged with the templates that apply and the project's own settings.

    It is whole: replaying it on another machine reads no template.
    """

    templates: tuple[str, ...] = ()
    settings: Template = Template()
    # The entries that only a built-in template asks for. Another version of the framework may well lack them.
    optional_entries: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    undefines: tuple[str, ...] = ()
    link_base: str = ""  # the repository's web address, for permanent links
    quick: bool = False  # trace only the entries, and not every public API


def detect(tree: ListedTree) -> dict[str, str]:
    """The built-in templates that apply to a tree, each with the path that shows it."""
    tables = {name: loader.built_in(name).template.detect for name in loader.built_in_names()}
    for every in (False, True):
        signs = {name: tree.sign([each for each in own if each.every == every]) for name, own in tables.items()}
        if found := {name: path for name, path in signs.items() if path}:
            return found
    return {}


def make_plan(request: Request, paths: Sequence[str], read: Callable[[str], bytes]) -> Plan:
    """Merge the base template, the detected ones, `valhalla.toml`, `--template` and the other options, in that order.

    `paths` are all the files of the tree, code or not, and `read` gives the bytes of one.
    """
    tree = ListedTree(paths, read)
    origins = [loader.TemplateHome("built-in", name) for name in (loader.BASE, *detect(tree))]
    origins += filter(None, [loader.project_file(tree)])
    files = loader.load([*origins, *map(loader.named, request.templates)], tree)

    typed = {"entries": request.entries, "include": request.include, "exclude": request.exclude}
    options: dict[str, list[Any]] = {key: list(dict.fromkeys(values)) for key, values in typed.items()}
    options["extension"] = [table for file in request.compile_commands for table in extension_tables(file, paths)]
    settings = merge([*(file.document for file in files), options])
    wanted = {entry for file in files if file.origin.place != "built-in" for entry in file.template.entries}
    wanted.update(request.entries)
    return Plan(
        templates=tuple(f.origin.name for f in files if f.origin.place != "built-in" or "/" not in f.origin.name),
        settings=settings,
        optional_entries=tuple(entry for entry in settings.entries if entry not in wanted),
        defines=request.defines,
        undefines=request.undefines,
        link_base=settings.link_base,
        quick=request.quick,
    )
