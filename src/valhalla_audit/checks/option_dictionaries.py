"""Check the dictionaries of options that Python code writes against the declared options."""

from collections.abc import Iterator, Sequence

from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.python_literals import assigned, literal
from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import lower_function
from valhalla_audit.facts.python.walk import descendants, dotted
from valhalla_audit.index.index import Index
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.options import Option
from valhalla_audit.templates.mistakes import suggestion

MAX_LINES_APART = 50

Entry = tuple[py.Expression | None, py.Expression]


def check_dictionaries(names: Sequence[str], options: Sequence[Option], index: Index) -> Outcome:
    """Check each dictionary that stands under one of `names`: its keys must be options, and its values in range."""
    outcome = Outcome()
    paths = {path for name in names for path in index.mentioning(name.rpartition("-")[2])}
    for path in sorted(path for path in paths if index.snapshot.files[path].language == "python" and options):
        reader = _Reader(path, index, {option.name: option for option in options}, outcome)
        for function, body in _bodies("", index.python(path).body, index.snapshot.text(path)):
            for value, line in _passed(body, names):
                reader.dictionary(function, value, line, body)
    return outcome


def _bodies(name: str, body: list[py.Statement], text: bytes) -> Iterator[tuple[str, list[py.Statement]]]:
    yield name, body
    for node in descendants(body):
        if isinstance(node, py.FunctionDef):
            yield from _bodies(f"{name}.{node.name}".lstrip("."), lower_function(text, node).body, text)


def _passed(body: list[py.Statement], names: Sequence[str]) -> Iterator[tuple[py.Expression, int]]:
    """The values that stand under one of the names, as a keyword, a key or a variable."""
    for node in descendants(body):
        if isinstance(node, py.Call):
            yield from ((each.value, node.line) for each in node.arguments if each.keyword in names)
        elif isinstance(node, py.Dictionary):
            yield from ((v, node.line) for k, v in node.pairs if isinstance(k, py.Constant) and k.value in names)
        elif isinstance(node, py.Assign) and node.value:
            for target in node.targets:
                key = target.index if isinstance(target, py.Subscript) else None
                if (key.value if isinstance(key, py.Constant) else dotted(target).rpartition(".")[2]) in names:
                    yield node.value, node.line


class _Reader:
    def __init__(self, path: str, index: Index, options: dict[str, Option], outcome: Outcome) -> None:
        self._path = path
        self._module = index.python(path)
        self._snapshot = index.snapshot
        self._options = options
        self._outcome = outcome
        self._seen: set[py.Expression] = set()

    def dictionary(self, function: str, node: py.Expression, line: int, body: list[py.Statement]) -> None:
        if isinstance(node, py.Name):
            node = assigned(node.name, body) or assigned(node.name, self._module.body) or node
        if node in self._seen or isinstance(node, py.Constant):
            return
        self._seen.add(node)
        entries, line = _entries(node), getattr(node, "line", line)
        if entries is None:
            self._outcome.doubts.append(self._site(function, line, "", "these options are not written out"))
        for key, value in entries or ():
            name = literal(key, self._module)
            if key is None:
                self.dictionary(function, value, line, body)
            elif not isinstance(name, str):
                self._outcome.doubts.append(self._site(function, line, "", "the name of an option is computed"))
            else:
                line = self._line_of(name, line)
                self._entry(function, name, value, line)
                if _entries(value) is not None and self._is_group(value):
                    self.dictionary(function, value, line, body)

    def _is_group(self, node: py.Expression) -> bool:
        """An option's value may be a dictionary of further options, or one with keys of its own."""
        return any(literal(key, self._module) in self._options for key, _ in _entries(node) or ())

    def _entry(self, function: str, name: str, node: py.Expression, line: int) -> None:
        option, value, outcome = self._options.get(name), literal(node, self._module), self._outcome
        if option is None:
            message = f"no option is named '{name}': {suggestion(name, self._options, 'options')}"
            outcome.violations.append(self._site(function, line, name, message))
        elif not isinstance(option.min, int | float) or not isinstance(option.max, int | float):
            outcome.kept.append(self._site(function, line, name, f"{name} is an option"))
        elif value is None and not isinstance(node, py.Display | py.Dictionary):
            outcome.doubts.append(self._site(function, line, name, f"the value of {name} is computed", option))
        else:
            fits = isinstance(value, int | float) and option.min <= value <= option.max
            shown = "not a number" if value is None else repr(value)
            message = f"{name} is {shown}, {'and' if fits else 'but'} takes {option.min} to {option.max}"
            (outcome.kept if fits else outcome.violations).append(self._site(function, line, name, message, option))

    def _site(self, function: str, line: int, name: str, message: str, option: Option | None = None) -> Site:
        steps = (Step(option.path, option.line, f"{name} is declared here"),) if option else ()
        return Site(path=self._path, line=line, message=message, function=function, subject=name, steps=steps)

    def _line_of(self, name: str, start: int) -> int:
        """A literal keeps no line, so its text is looked for from the dictionary's line on."""
        rows = range(start, min(start + MAX_LINES_APART, self._module.lines + 1))
        return next((row for row in rows if name in self._snapshot.line(self._path, row)), start)


def _entries(node: py.Expression) -> list[Entry] | None:
    if isinstance(node, py.Call) and dotted(node.function) == "dict":
        return [
            (py.Constant(each.keyword) if each.keyword.isidentifier() else None, each.value) for each in node.arguments
        ]
    return node.pairs if isinstance(node, py.Dictionary) else None
