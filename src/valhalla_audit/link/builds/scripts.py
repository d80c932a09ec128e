"""The extensions that Python declares: in `setup.py`, in its helpers, and where one is compiled on first use."""

from collections.abc import Iterator, Sequence

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import head
from valhalla_audit.link.builds.targets import UNKNOWN, Target, definitions, placed
from valhalla_audit.link.builds.texts import ScriptRun, TextReader
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.core import Interpreter
from valhalla_audit.link.python.mentions import bodies_spelling
from valhalla_audit.link.python.values import Class, Foreign
from valhalla_audit.source.selection import folders_above, is_compiled, unread_language
from valhalla_audit.templates.builds import Builder

_MAX_HELPERS = 2  # between a script and the call that declares an extension
_MAX_NAMES = 32  # of one call
_FLAGS = ("define_macros", "extra_compile_args", "extra_cflags", "extra_cuda_cflags")
_FOLDERS = ("include_dirs", "extra_include_paths")


class Scripts:
    """Finds the calls of the templates' builders, such as `Extension(name, sources)`, and makes targets of them."""

    def __init__(self, world: Interpreter, builders: Sequence[Builder]) -> None:
        self._world = world
        self._builders = {name: each for each in builders for name in each.call}

    def targets(self) -> Iterator[Target]:
        imports = self._world.imports
        lasts = {name.rpartition(".")[2] for name in self._builders}
        paths = {path for name in self._builders for path in imports.mentioning(*name.split(".")[-2:])}
        paths.update(path for word in lasts if word.endswith("Extension") for path in imports.mentioning(word))
        for source in map(imports.source, sorted(paths)):
            words = lasts.union(_aliases(source.top, lasts))
            for code, call in self._calls(source.top, sorted(filter(None, words))):
                meanings = TextReader(self._world).meaning(call.function, ScriptRun(code))
                builders = (self._builders.get(each.name) for each in meanings if isinstance(each, Foreign))
                if builder := next(filter(None, builders), None):
                    yield from self._declared(builder, code, call)

    def _calls(self, top: Code, words: Sequence[str]) -> Iterator[tuple[Code, py.Call]]:
        for code in dict.fromkeys(code for word in words for code in bodies_spelling(top, word)):
            calls = (node for node, _ in code.nodes() if isinstance(node, py.Call))
            yield from ((code, call) for call in calls if head(call.function)[0] in words)

    def _declared(self, builder: Builder, code: Code, call: py.Call) -> Iterator[Target]:
        reader = TextReader(self._world)
        if code.parent and code.parent.is_class and not code.in_function:
            base = Class.of(code.parent)
            for cls in (base, *self._world.classes.subclasses(base)):
                yield from self._targets(builder, call, ScriptRun(code, {}, cls, 1), reader)
            return
        alone = list(self._targets(builder, call, ScriptRun(code), reader))
        runs = list(self._runs(code, reader, _MAX_HELPERS)) if reader.unbound else []
        yield from [each for run in runs for each in self._targets(builder, call, run, reader)] or alone

    def _runs(self, helper: Code, reader: TextReader, levels: int) -> Iterator[ScriptRun]:
        """A run of a helper function for each call of it, with that call's arguments."""
        imports = self._world.imports
        for path in imports.mentioning(helper.short_name) if levels and helper.is_function else ():
            for code, call in self._calls(imports.source(path).top, [helper.short_name]):
                if helper in reader.functions(call.function, ScriptRun(code)):
                    for caller in list(self._runs(code, reader, levels - 1)) or [ScriptRun(code)]:
                        yield reader.called(call, helper, caller)

    def _targets(self, builder: Builder, call: py.Call, run: ScriptRun, reader: TextReader) -> Iterator[Target]:
        positional = [each.value for each in call.arguments if not each.keyword]
        given = dict(zip(("name", "sources"), positional, strict=False)) | {a.keyword: a.value for a in call.arguments}

        def texts(*keywords: str) -> list[str]:
            return [text for keyword in keywords for text in reader.of(given.get(keyword), run)]

        path = run.code.source.path
        # A helper's paths are relative to whichever script runs it.
        starts = [*folders_above(path), ""][: 1 if path.rpartition("/")[2] == "setup.py" else None]
        names = [name for name in texts("name") if all(map(str.isidentifier, name.split(".")))]
        sources = placed([each for each in texts("sources") if _may_be_source(each)], starts)
        flags, folders = texts(*_FLAGS), placed([each for each in texts(*_FOLDERS) if UNKNOWN not in each], starts)
        owner = run.cls.code.name if run.cls and builder.loads else ""
        for name in names[:_MAX_NAMES]:
            # Where a loop declares several, each has the sources that are named for it.
            last = name.rpartition(".")[2]
            own = tuple(each for each in sources if last.strip("_") in each) if names[1:] else ()
            defines = definitions([*flags, f"{builder.name_macro}={last}"])
            loaders = self._loaders(run) if owner else ()
            yield Target(name, path, call.line, own or sources, defines, folders, owner, loaders, builder.loads)

    def _loaders(self, run: ScriptRun) -> tuple[str, ...]:
        """The method that compiles the module, and those that return its result."""
        assert run.code.parent
        found = [run.code.short_name]
        for name in found:
            for method in run.code.parent.functions_spelling(name):
                leaves = (point.statement for point in method.scope.points)
                returned = (each.value for each in leaves if isinstance(each, py.Leave) and each.value)
                if method.short_name not in found and any(head(each)[0] == name for each in returned):
                    found.append(method.short_name)
        return tuple(found) if run.code.returns_something else ()


def _aliases(top: Code, words: set[str]) -> Iterator[str]:
    for code in {code for word in words for code in bodies_spelling(top, word)}:
        for point in code.scope.points:
            match point.statement:
                case py.Import(name=name, alias=alias) if name in words:
                    yield alias
                case py.Assign([py.Name(alias)], py.Name() | py.Attribute() | py.Conditional() as value):
                    yield from [alias] * (head(value)[0] in words)


def _may_be_source(text: str) -> bool:
    return is_compiled(text) or bool(unread_language(text)) or text.endswith(("*", UNKNOWN))
