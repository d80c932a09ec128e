"""Find the targets of a Meson project, by rewriting its scripts into Python's syntax and parsing that.

Every branch is read, and a variable holds whatever any of them leaves in it.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import extract
from valhalla_audit.facts.python.walk import descendants, head, operands
from valhalla_audit.link.builds.targets import UNKNOWN, Target, definitions, placed
from valhalla_audit.source.selection import is_compiled, unread_language

SCRIPT = "meson.build"
_MAX_ITEMS = 5000

_LIBRARIES = frozenset({"library", "shared_library", "static_library", "both_libraries", "executable"})
_MODULES = frozenset({"extension_module", "shared_module"})
# What Python's grammar lacks: the words of blocks, `name :` before an argument, and the conditional operator.
_NOT_PYTHON = re.compile(
    r"('''.*?'''|'(?:[^'\\\n]|\\.)*')|#[^\n]*|^[ \t]*(?:(?:if|elif|else|endif|endforeach)\b[ \t]*|foreach\s+(\w+)\s*:)?"
    r"|(\?[^:\n]*:)|([(,]\s*+(?:#[^\n]*+\s*+)*+\w++\s*):",
    re.DOTALL | re.MULTILINE,
)


def targets(scripts: Sequence[str], read: Callable[[str], str]) -> Iterator[Target]:
    project = _Project(read)
    for script in sorted(scripts, key=lambda path: (path.count("/"), path)):
        yield from project.run(script)


def _as_python(found: re.Match[str]) -> str:
    if found[3]:
        return " or " + found[3][1:-1] + " or "
    return found[1] or (f"{found[2]} =" if found[2] else f"{found[4]}=" if found[4] else "")


def _conditional_lines(text: str) -> set[int]:
    found, depth = set[int](), 0
    for number, line in enumerate(text.split("\n"), 1):
        word = re.match(r"\s*(if|endif)\b", line)
        depth += 0 if not word else 1 if word[1] == "if" else -1
        found.update([number] if depth > 0 else ())
    return found


class _Project:
    def __init__(self, read: Callable[[str], str]) -> None:
        self._read = read
        self._done: set[str] = set()
        self._variables: dict[str, list[str]] = {}

    def run(self, script: str) -> Iterator[Target]:
        if script in self._done:
            return
        self._done.add(script)
        folder = posixpath.dirname(script)
        text = self._read(script)
        optional = _conditional_lines(text)
        for statement in extract(_NOT_PYTHON.sub(_as_python, text).encode())[0].body:
            for call in (node for node in descendants(statement) if isinstance(node, py.Call) and node.arguments):
                name, first = head(call.function)[0], self._texts(call.arguments[0].value, folder)
                if name == "subdir":
                    for inner in placed(first, [folder]):
                        yield from self.run(posixpath.join(inner, SCRIPT))
                elif name in _MODULES or name in _LIBRARIES:
                    yield self._target(call, script, "".join(first[:1]) if name in _MODULES else "")
            match statement:
                case py.Assign([py.Name(name, line)], value) if value:
                    kept = self._variables.get(name, []) if line in optional else []
                    self._variables[name] = list(dict.fromkeys([*kept, *self._texts(value, folder)]))[:_MAX_ITEMS]
                case py.Augment(py.Name(name), _, value):
                    self._variables[name] = [*self._variables.get(name, ()), *self._texts(value, folder)][:_MAX_ITEMS]

    def _target(self, call: py.Call, script: str, module: str) -> Target:
        folder = posixpath.dirname(script)

        def given(*keywords: str) -> list[str]:
            chosen = (each.value for each in call.arguments[1:] if each.keyword in keywords)
            return [text for each in chosen for text in self._texts(each, folder)]

        package = "".join(given("subdir")[:1]).replace("/", ".")
        module = ".".join(filter(None, (package, module))) if module else ""
        return Target(
            module if UNKNOWN not in module else "", script, call.line,
            placed([each for each in given("", "sources") if is_compiled(each) or unread_language(each)], [folder]),
            definitions(each for each in given("c_args", "cpp_args", "cuda_args") if each.startswith("-D")),
            placed(given("include_directories"), [folder]),
        )  # fmt: skip

    def _texts(self, node: py.Expression, folder: str) -> list[str]:
        match node:
            case py.Constant(str(text)):
                return [text]
            case py.Name(name):
                return self._variables.get(name, [UNKNOWN])
            case py.Call(py.Name("files" | "include_directories"), arguments):
                texts = (text for each in arguments for text in self._texts(each.value, folder))
                return [f"/{each}" for each in placed(texts, [folder])]
            case py.Operation("/" | "+" as sign, [left, right]) if not isinstance(right, py.Display):
                starts, ends = self._texts(left, folder), self._texts(right, folder)
                is_list = isinstance(left, py.Display) or len(starts) > 1 or any(each[:1] == "/" for each in ends)
                if sign == "+" and (is_list or len(ends) > 1 or is_compiled("".join(starts))):
                    return [*starts, *ends][:_MAX_ITEMS]
                return [start + "/" * (sign == "/") + end for start in starts[:8] for end in ends][:_MAX_ITEMS]
            case py.Display() | py.Operation():
                return [text for each in operands(node) for text in self._texts(each, folder)][:_MAX_ITEMS]
        return [UNKNOWN]
