"""Kernels that are looked up by a string, as Metal's are, and those that are compiled at run time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.extract import KERNEL
from valhalla_audit.facts.cpp.schema import Function, MacroUse, Trait
from valhalla_audit.index.derived import StoredTable
from valhalla_audit.link.cpp import strings, words
from valhalla_audit.link.cpp.dtypes import Dtypes
from valhalla_audit.link.cpp.launches import Launches
from valhalla_audit.link.cpp.reading import Reader, Reading, Selection
from valhalla_audit.link.cpp.types import qualified
from valhalla_audit.model.anchors import Step
from valhalla_audit.syntax.expansion import ExpansionLimitError
from valhalla_audit.syntax.snippet import line_at

MAX_KERNELS = 48  # that one string may name; past them it says too little
_MAX_WRAPPERS = 4  # between a caller and the lookup
_MAX_USERS = 100  # files that may call one wrapper
_FEWEST_LETTERS = 2  # that a name must be known to start with
_HOST_NAME = "host_name"
_INSTANCE = re.compile(r"host_name\s*\(([^()]*)\)\s*\]\][^;]*?\b(?!decltype\b|max_total)(\w+)\s*[<(]([^;()]*)")
_LEADING = re.compile(r"(?:\w+::)*(\w+)(?:<|\Z)")
_WORD = re.compile(r"\w+")


class NamedKernel(Struct, frozen=True):
    """A kernel that a string may name. `via` leads to a line that has the kernel's own name."""

    kernel: Function
    via: tuple[Step, ...] = ()
    dtypes: tuple[str, ...] = ()


class _Instances(Struct, array_like=True):
    """The names under which one file instantiates a kernel, each with its element type."""

    kernel: str
    step: Step
    names: dict[str, str]


class KernelNames:
    """Finds the calls that look a kernel up by name, wrappers included, and the kernels that they may mean."""

    def __init__(self, cpp: Reader, launches: Launches, dtypes: Dtypes) -> None:
        self._cpp = cpp
        self._launches = launches
        self._dtypes = dtypes
        derived = cpp.index.derived
        self._wrappers = StoredTable(
            derived, "kernel lookups", dict[str, int], self._find_wrappers, lambda all_: {"": all_}
        )
        self._instances = StoredTable(derived, "kernel instances", list[_Instances], self._find_instances, lambda _: {})

    def name_argument(self, call: ir.Call, selection: Selection) -> ir.Expression | None:
        """The argument that names a kernel, if the call looks one up."""
        position = self._position(selection, self._wrappers.read(""))
        return call.arguments[position] if position is not None and position < len(call.arguments) else None

    def named(self, reading: Reading, name: ir.Expression) -> list[NamedKernel]:
        """The kernels that a string expression may name, and any whose own name is in a string of the same body."""
        forms = [each for each in strings.forms(reading, name) if len(each.replace(strings.ANY, "")) >= _FEWEST_LETTERS]
        fits = re.compile("|".join(forms) or "(?!)", re.DOTALL).fullmatch
        found: dict[Function, NamedKernel] = {}
        for each in self._instances.read() if forms else ():
            if dtypes := [dtype for host, dtype in each.names.items() if fits(host)]:
                for kernel in self._kernels(each.kernel, each.step.path):
                    known = found.get(kernel, NamedKernel(kernel, (each.step,)))
                    found[kernel] = NamedKernel(kernel, known.via, tuple(sorted({*known.dtypes, *dtypes} - {""})))
        for node in reading.nodes:
            if type(node) is ir.Constant and node.kind == "string" and (leading := _LEADING.match(node.value)):
                for kernel in self._kernels(leading[1], reading.body.path):
                    found.setdefault(kernel, NamedKernel(kernel, (Step(reading.body.path, node.line, "its name"),)))
        return list(found.values())

    def _kernels(self, name: str, origin: str) -> list[Function]:
        cpp = self._cpp
        named = cpp.catalogue.named(name) if self._launches.may_be_kernel(name) else []
        kernels = [each for each in named if isinstance(each, Function) and each.has(Trait.KERNEL)]
        seen = [each for each in kernels if cpp.includes.sees(origin, each.path)]
        return seen or cpp.nearness.nearest(origin, kernels, lambda each: each.path)

    def _position(self, selection: Selection, wrappers: dict[str, int]) -> int | None:
        launcher = self._launches.launcher(selection.name)
        return launcher.name if launcher else wrappers.get(selection.name)

    def _find_wrappers(self) -> dict[str, int]:
        """The functions that look a kernel up by one of their parameters, with its position."""
        cpp, found = self._cpp, dict[str, int]()
        lookups = (name for each in cpp.plan.settings.launcher if each.name is not None for name in each.call)
        names = sorted({name.rpartition("::")[2] for name in lookups})
        for _ in range(_MAX_WRAPPERS):
            users = [word for word in names if len(cpp.catalogue.mentioning(word)) <= _MAX_USERS]
            functions = dict.fromkeys(function for word in users for function in cpp.mentioning(word))
            fresh = {qualified(f): at for f in functions for at in self._handed_on(f, names, found)}
            names = sorted({name.rpartition("::")[2] for name in fresh.keys() - found.keys()})
            found = fresh | found
        return found

    def _handed_on(self, function: Function, names: list[str], wrappers: dict[str, int]) -> Iterator[int]:
        reading = self._cpp.reading(function)
        for call in reading.nodes:
            if isinstance(call, ir.Call) and ir.called_name(call) in names:
                position = self._position(reading.select(call), wrappers)
                for given in call.arguments[position : position + 1] if position is not None else ():
                    yield from _parameter_of(given)

    def _find_instances(self) -> list[_Instances]:
        """Metal gives each instantiation of a template the name that its `host_name` attribute says."""
        cpp, found = self._cpp, defaultdict[tuple[str, Step], dict[str, str]](dict)
        spelling = cpp.catalogue.mentioning(_HOST_NAME)
        macros = [
            each.name
            for path in spelling
            for each in cpp.index.cpp(path).defines
            if "[[" in each.body and _HOST_NAME in each.body
        ]
        for path in spelling:
            self._add(found, cpp.bodies.literals.snippet(cpp.index.snapshot.text(path).decode(), 1), path, [])
        for name in words.with_macros(cpp, macros):
            for use in cpp.catalogue.uses(name):
                self._add_use(found, use)
        for path in cpp.catalogue.files(KERNEL):
            for each in cpp.catalogue.definitions(path) if path.endswith((".metal", ".cl")) else ():
                if each.has(Trait.KERNEL) and not each.template:
                    found[each.name, Step(path, each.line, "its name")][each.name] = ""
        return [_Instances(kernel, step, names) for (kernel, step), names in found.items()]

    def _add_use(self, found: dict[tuple[str, Step], dict[str, str]], use: MacroUse) -> None:
        bodies = self._cpp.bodies
        expander = bodies.expander(use.path)
        with suppress(ExpansionLimitError):
            text = expander.expand(
                bodies.literals.snippet(bodies.text(use.path, use.span).decode(), use.line), use.line
            )
            spans = dict.fromkeys((each.path, each.line, each.end_line) for _, each in expander.used)
            self._add(found, text, use.path, [(use.path, use.line, use.end_line), *spans])

    def _add(
        self, found: dict[tuple[str, Step], dict[str, str]], text: str, path: str, spans: list[tuple[str, int, int]]
    ) -> None:
        cpp, steps = self._cpp, dict[str, Step]()
        for each in _INSTANCE.finditer(text):
            kernel = each[2]
            if kernel not in steps:
                line = line_at(text, each.start(2), 1)
                lines = ((at, row) for at, first, last in spans for row in range(first, last + 1))
                place = next((place for place in lines if kernel in cpp.words_on(*place)), (path, line))
                steps[kernel] = Step(*place, "instantiated under that name")
            name = "".join(cpp.bodies.literals.values(each[1]))
            found[kernel, steps[kernel]][name] = "".join(self._dtypes.named(_WORD.findall(each[3]))[:1])


def is_handed_on(name: ir.Expression) -> bool:
    """Whether a kernel's name is just a parameter. The edges then belong to the call that supplies it."""
    return any(True for _ in _parameter_of(name))


def _parameter_of(node: ir.Expression) -> Iterator[int]:
    """The parameter that an expression merely converts."""
    node = ir.bare(node)
    if isinstance(node, ir.Name) and node.local:
        if node.local.parameter is not None:
            yield node.local.parameter
        elif node.local.value:
            yield from _parameter_of(node.local.value)
    elif isinstance(node, ir.Call) and (node.arguments or isinstance(node.callee, ir.Member)):
        is_method = isinstance(node.callee, ir.Member) and not node.arguments
        yield from _parameter_of(
            node.callee.base if isinstance(node.callee, ir.Member) and is_method else node.arguments[0]
        )
