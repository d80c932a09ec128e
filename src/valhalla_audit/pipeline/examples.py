"""Run each matcher of a template on its own example, in a tree that holds nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct, structs

from valhalla_audit.link.linker import Linker
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.pipeline.rule_examples import example_faults
from valhalla_audit.templates import loader
from valhalla_audit.templates.merging import merge
from valhalla_audit.templates.mistakes import line_of
from valhalla_audit.templates.plan import Plan
from valhalla_audit.templates.registries import Boundary, Dispatch, Matcher, Registry
from valhalla_audit.templates.schema import Template
from valhalla_audit.templates.schemas import Schema

_SECTIONS = ("registry", "schema", "dispatch", "stop", "handover")
_ENTRY = "example"  # the function of an example that shows a call


class Trial(Struct, frozen=True):
    """`fault` is empty when the example gave what its table says."""

    place: str
    fault: str


def try_examples(name_or_file: str) -> list[Trial]:
    """The examples of a template and of its own parts. Built-in templates that it extends are not tried again."""
    origin = loader.named(name_or_file)
    files = loader.load([loader.TemplateHome("built-in", loader.BASE), origin])
    settings = merge(file.document for file in files)
    trials = []
    for file in files:
        if file.origin.place != "built-in" or file.origin.location.startswith(origin.location):
            for section, index, fault in _faults(file.template, settings):
                place = f"{file.origin.location}:{line_of(file.text, (section, index))}: {section}[{index + 1}]"
                trials.append(Trial(place, fault))
    return trials


def _faults(own: Template, settings: Template) -> Iterator[tuple[str, int, str]]:
    for section in _SECTIONS:
        for index, matcher in enumerate(getattr(own, section)):
            if matcher.example or matcher.finds:
                yield section, index, _fault(matcher, settings)
    for index, rule in enumerate(own.rule):
        if rule.bad_example or rule.good_example:
            yield "rule", index, "; ".join(example_faults(rule, settings))


def _fault(matcher: Matcher, settings: Template) -> str:
    with _linked(matcher, settings) as linker:
        if isinstance(matcher, Registry | Schema):
            found = list(dict.fromkeys(_registered(linker, matcher.id)))
        elif linker.frames(_ENTRY):
            found = list(dict.fromkeys(_reached(linker, matcher)))
        else:
            return f"the example needs a function named `{_ENTRY}`"
    if not found:
        return "it finds nothing in its example"
    return (
        "" if set(found) == set(matcher.finds) else f"its example gives {found}, but `finds` says {list(matcher.finds)}"
    )


@contextmanager
def _linked(matcher: Matcher, settings: Template) -> Iterator[Linker]:
    """An example stands in no folder, so every table's `paths` are set aside."""
    is_python = isinstance(matcher, Registry) and (matcher.python or matcher.library)
    file = "example.yaml" if isinstance(matcher, Schema) else "example.py" if is_python else "example.cpp"
    settings = structs.replace(
        settings,
        exclude=(),
        registry=tuple(structs.replace(each, paths=()) for each in settings.registry),
        schema=(structs.replace(matcher, path=file),) if isinstance(matcher, Schema) else (),
    )
    with TemporaryDirectory() as folder:
        Path(folder, "example.cpp").write_text("\n")
        Path(folder, file).write_text(matcher.example, encoding="utf-8")
        with open_project(Path(folder), plan=Plan(settings=settings)) as project:
            yield project.linker


def _registered(linker: Linker, table: str) -> Iterator[str]:
    for frame in (each for path in linker.registries.paths() for each in linker.registries.in_file(path)):
        if frame.entry.table == table:
            expansion = frame.expand()
            names = [edge.target.symbol.name for edge in expansion.edges]
            names += [stop.name for stop in expansion.stops if stop.name != frame.entry.key]
            for name in names or [frame.entry.target]:
                yield f"{frame.symbol.name} -> {name}" if name else frame.symbol.name


def _reached(linker: Linker, matcher: Matcher) -> Iterator[str]:
    expansion = linker.entry(_ENTRY).expand()
    if isinstance(matcher, Boundary):
        stops = expansion.stops + [stop for edge in expansion.edges for stop in edge.target.expand().stops]
        return (stop.name for stop in stops if stop.detail == matcher.detail)
    kind = "registry" if isinstance(matcher, Dispatch) else "protocol"
    return (edge.target.symbol.name for edge in expansion.edges if edge.kind == kind)
