"""Read one file for hazards and narrowing casts: a C++ file with all that it includes, a Python file alone."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from valhalla_audit.checks.numerics.build_types import BuildTypes
from valhalla_audit.checks.numerics.hazards import is_narrowing, suspects
from valhalla_audit.checks.numerics.instances import MAX_INSTANCES, Instances, Typing
from valhalla_audit.checks.numerics.sifting import Sifter
from valhalla_audit.checks.outcome import Site
from valhalla_audit.checks.python_literals import without_comments
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import lower_function
from valhalla_audit.facts.python.walk import dotted, statements
from valhalla_audit.flow.values.cpp import CppValues
from valhalla_audit.flow.values.formats import HALVES
from valhalla_audit.flow.values.graph import DataNode
from valhalla_audit.flow.values.live import LiveCode
from valhalla_audit.flow.values.python import PythonValues, imports, operator_objects
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.link.cpp.words import any_of, file_spells
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.stability import NarrowingCast
from valhalla_audit.source.selection import path_matcher
from valhalla_audit.templates.flow import Hazard

_STEPS_SHOWN = 4
_KERNEL = "__global__"


class Seen(Struct, array_like=True):
    """What one file shows. `functions` counts those read, once for each instance."""

    hazards: list[tuple[Hazard, Site]] = []
    casts: list[NarrowingCast] = []
    functions: int = 0
    gaps: list[Site] = []


class UnitReader:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._index = linker.index
        self._vocabulary = vocabulary = Vocabulary(linker.plan.settings.numerics)
        self._build_types = BuildTypes(linker.cpp, vocabulary)
        cpp = [*vocabulary.half_words, *vocabulary.half_casts("cpp"), *vocabulary.words("cpp", "exp", "root")]
        python = [*vocabulary.half_words, *vocabulary.half_casts("python")]
        python += vocabulary.words("python", "exp", "root", "sum", "reduce")
        kernels = [_KERNEL] if vocabulary.settings.build_type else []
        self._wanted = {"cpp": {*cpp, *kernels}, "python": set(python)}
        self._sifter = Sifter(linker.index, vocabulary)
        self._covers = path_matcher(vocabulary.settings.paths)

    def worth_reading(self) -> list[str]:
        index = self._index
        paths = {
            path
            for language, words in self._wanted.items()
            for word in words
            for path in index.mentioning(word)
            if index.snapshot.files[path].language == language
        }
        return sorted(filter(self._covers, paths))

    def type_lists(self, path: str) -> list[str]:
        """The files that say which types the build gives a source file."""
        return self._build_types.definitions(path) if self._index.snapshot.files[path].language == "cpp" else []

    def read(self, path: str) -> Seen:
        seen = Seen()
        if self._index.snapshot.files[path].language == "cpp":
            self._read_cpp(path, seen)
        else:
            facts = self._index.python(path)
            modules = {(each.alias or each.name or each.module).partition(".")[0] for each in imports(facts.body)}
            self._read_python(path, facts.body, "", modules, operator_objects(facts.body, self._vocabulary), seen)
        return Seen(list(dict.fromkeys(seen.hazards)), list(dict.fromkeys(seen.casts)), seen.functions, seen.gaps)

    def _read_cpp(self, path: str, seen: Seen) -> None:
        if not file_spells(self._linker.cpp, path, any_of(*sorted(self._wanted["cpp"]))):
            return
        closure = self._linker.cpp.includes.closure
        needs = closure(path).union(*map(closure, self.type_lists(path)))
        cpp = self._linker.cpp.within(needs)
        has_kernel = file_spells(cpp, path, any_of(_KERNEL))
        instances = Instances(cpp, self._vocabulary, path, self._sifter, needs)
        for instance in instances.read(self._build_types.choices(path, cpp) if has_kernel else {}):
            seen.functions += 1
            if self._has_arithmetic(instance.live):
                owner, values = cpp.names.owner(instance.fact), CppValues(instance.live, self._vocabulary).values
                subject = owner.last if owner else instance.fact.name
                self._judge(cpp.symbol(instance.fact), subject, values, instance.origin, seen)
        if instances.gave_up:
            seen.gaps.append(Site(path=path, line=1, message=f"only {MAX_INSTANCES:,} template instances were read"))

    def _has_arithmetic(self, live: LiveCode) -> bool:
        """Whether following the values can show anything. Most functions only move data and work out indices."""
        for node in live.nodes:
            match node:
                case ir.Call() if known := self._vocabulary.call("cpp", ir.called_name(node), True):
                    is_on_vectors = known.destination is not None and known.means != "copy"
                    if is_on_vectors or known.means in ("exp", "root", "cast"):
                        return True
                case ir.Call(callee=ir.Name(spelled=spelled), arguments=[_]) | ir.Cast(type=spelled):
                    if "*" not in spelled and "<" not in spelled and live.elements.named(spelled) in HALVES:
                        return True
                case ir.Assign(target=target) | (ir.Declare(value=ir.Expression()) as target):
                    if live.elements.of(target) in HALVES and not live.elements.is_array(target):
                        return True
        return False

    def _read_python(
        self,
        path: str,
        body: Sequence[py.Statement],
        prefix: str,
        modules: set[str],
        objects: Mapping[str, py.Call],
        seen: Seen,
    ) -> None:
        text = self._index.snapshot.text(path)
        definitions = [each for each in statements(body) if isinstance(each, py.FunctionDef | py.ClassDef)]
        for each in definitions:
            if (
                isinstance(each, py.FunctionDef)
                and each.name == "__init__"
                and self._sifter.builds_operator(_code(text, each))
            ):
                built = operator_objects(lower_function(text, each).body, self._vocabulary)
                objects = {**objects, **{name: call for name, call in built.items() if name.startswith("self.")}}
        held = {name.rpartition(".")[2]: dotted(call.function).rpartition(".")[2] for name, call in objects.items()}
        for each in definitions:
            name = prefix + each.name
            if isinstance(each, py.ClassDef):
                self._read_python(path, each.body, f"{name}.", modules, objects, seen)
            elif self._sifter.is_python_start(_code(text, each), held):
                seen.functions += 1
                function = lower_function(text, each)
                values = PythonValues(function, self._vocabulary, modules, objects).values
                self._judge(Symbol(name, "python", path, each.line, each.end_line), name, values, Typing(), seen)
                self._read_python(path, function.body, f"{name}.", modules, objects, seen)

    def _judge(self, function: Symbol, subject: str, values: list[DataNode], origin: Typing, seen: Seen) -> None:
        path, condition = function.path, self._linker.cpp.catalogue.condition
        for suspect in suspects(values, self._vocabulary.settings, subject):
            value = suspect.value
            inner = sorted({Step(path, each.line, note) for each, note in suspect.witness})
            site = Site(
                path=path,
                line=value.line,
                message=suspect.message,
                function=function.name,
                subject=f"{value.name} {value.variable}".strip(),
                steps=(*_shown(origin.steps), *inner),
                condition=condition(path, value.line),
                confidence=suspect.confidence if origin.certain and value.certain else "low",
            )
            seen.hazards.append((suspect.hazard, site))
        for value in filter(is_narrowing, values):
            source = value.operands[0].format if value.operands else ""
            if not source and function.role != "python" and not origin.steps and not value.certain:
                continue  # a branch of a template, for types that are not known here
            seen.casts.append(
                NarrowingCast(
                    *(path, value.line, function.name, function.line, source, value.format, value.rounding),
                    condition=condition(path, value.line),
                    roots=(origin.root,) if origin.root else (),
                )
            )


def _code(text: bytes, function: py.FunctionDef) -> str:
    """A function's text without comments and docstrings, whose examples name nearly every type and operator."""
    return without_comments(text[function.start : function.end]).decode(errors="replace")


def _shown(steps: tuple[Step, ...]) -> Iterator[Step]:
    yield from steps if len(steps) <= _STEPS_SHOWN else (*steps[: _STEPS_SHOWN - 1], steps[-1])
