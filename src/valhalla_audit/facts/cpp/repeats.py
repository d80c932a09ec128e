"""C templates in which a block is repeated for the values of some variables, as in a `.c.src` file:

    /**begin repeat
     * #TYPE = FLOAT, DOUBLE#
     */
    void @TYPE@_add(...) { ... }
    /**end repeat**/

The file is parsed once, and each declaration is then copied for every name that it gets.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any, TypeVar

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.extract import extract as extract_plain
from valhalla_audit.facts.cpp.schema import CppFacts, Fact, Span
from valhalla_audit.model.condition import satisfiable
from valhalla_audit.model.coverage import Gap
from valhalla_audit.syntax.directives import Define, read_directives
from valhalla_audit.syntax.lexical import blank, blank_comments_and_literals

F = TypeVar("F", bound=Fact)
Values = Mapping[str, str]

MAX_COPIES = 2000  # of one declaration, or of the blocks in one body

_MARKER = re.compile(r"/\*\*begin repeat\d*(?P<header>.*?)\*/|/\*\*end repeat\d*\*\*/", re.DOTALL)
_ASSIGNED = re.compile(r"#\s*(\w+)\s*=([^#]*)#")
_GROUP = re.compile(r"\(([^()]*)\)\*(\d{1,3})")
_TIMES = re.compile(r"(.*)\*(\d{1,3})")
_VARIABLE = re.compile(r"@(\w+)@")
# `DISPATCH(@TYPE@_add)(...)`: the macro only marks the function as one of several builds of it.
_WRAPPED_NAME = re.compile(r"\b[A-Z][A-Z0-9_]+\((\w*@\w+@[\w@]*)\)(?=\s*\()")


class _Block(Struct):
    """A repeated block. `start` and `end` are its offsets, and `rows` the variables' values for each repetition."""

    start: int
    end: int
    rows: list[dict[str, str]]
    inner: list["_Block"] = []


def extract(text: bytes, masked: tuple[str, ...], is_c: bool = False) -> tuple[CppFacts, list[Gap]]:
    source = text.decode("latin-1")  # so that offsets count bytes
    root = _blocks(source)
    spans = [(_line(source, each.start), _line(source, each.end), each) for each in _within(root)]
    known = {name: [row[name] for row in each.rows] for _, _, each in spans for name in each.rows[0]}

    def as_word(use: re.Match[str]) -> str:
        """An operator stands for itself, since no word could take its place."""
        values = known.get(use[1], ["x"])
        is_sign = all(each and not re.search(r"\w", each) for each in values) and len(values[0]) <= len(use[0])
        return values[0].ljust(len(use[0])) if is_sign else f"q{use[1]}q"

    unwrapped = _WRAPPED_NAME.sub(lambda use: use[1].rjust(len(use[0]) - 1) + " ", source)
    facts, gaps = extract_plain(_VARIABLE.sub(as_word, unwrapped).encode("latin-1"), masked, is_c)
    words = re.compile(f"q({'|'.join(sorted(known, key=len, reverse=True)) or '(?!)'})q")
    facts.layout.conditions = [words.sub(r"@\1@", each) for each in facts.layout.conditions]

    def instances(line: int) -> Iterator[Values]:
        around = [each.rows for first, last, each in spans if first <= line <= last]
        for rows in islice(product(*around), MAX_COPIES):
            values = {name: value for row in rows for name, value in row.items()}
            if satisfiable(filled(facts.layout.condition_at(line), values).replace("@", "")):
                yield values

    def copies(declared: Sequence[F]) -> list[F]:
        made = (_copy(each, values, words) for each in declared for values in instances(each.line))
        return list({(each.line, each.scope, each.name): each for each in reversed(list(made))}.values())[::-1]

    bodies = {use: facts.functions[use.function] for use in facts.uses if use.function is not None}
    facts.functions = [*bodies.values(), *copies([each for each in facts.functions if each not in bodies.values()])]
    for use, function in bodies.items():
        use.function = facts.functions.index(function)
    facts.variables, facts.classes = copies(facts.variables), copies(facts.classes)
    facts.defines = [each for define in facts.defines for each in _defines(define, instances(define.line), words)]
    facts.layout.conditions = [_without_variables(each) for each in facts.layout.conditions]
    return facts, gaps


def filled(text: str, values: Values) -> str:
    return _VARIABLE.sub(lambda use: values.get(use[1], use[0]), text) if "@" in text else text


def written_out(text: str, line: int, values: Values) -> Iterator[tuple[str, int]]:
    """The pieces of a body for one set of values, with its blocks repeated. Each comes with its first line."""

    def pieces(block: _Block, given: Values) -> Iterator[tuple[str, int]]:
        for row in block.rows:
            both, start = {**given, **row}, block.start
            for inner in block.inner:
                yield (
                    filled(text[start : text.rfind("/**begin", 0, inner.start)], both),
                    line + text.count("\n", 0, start),
                )
                yield from pieces(inner, both)
                start = inner.end
            yield filled(text[start : block.end], both), line + text.count("\n", 0, start)

    return ((_alive(piece), first) for piece, first in islice(pieces(_blocks(text), values), MAX_COPIES))


def _alive(piece: str) -> str:
    """A piece without the branches of `#if` that the variables' values rule out."""
    text = piece.encode()
    return (
        blank(text, read_directives(text, blank_comments_and_literals(text)).layout.dead).decode()
        if "#" in piece
        else piece
    )


def _without_variables(condition: str) -> str:
    """A condition less its tests of the template's variables, which each copy settles before the build."""
    parts = [] if "||" in condition or "!(" in condition else condition.split(" && ")
    return " && ".join(each for each in parts if "@" not in each) if "@" in condition else condition


def _blocks(text: str) -> _Block:
    opened = [_Block(0, len(text), [{}])]
    for marker in _MARKER.finditer(text):
        if marker["header"] is not None and len(opened) < 10:
            opened[-1].inner.append(_Block(marker.end(), len(text), _rows(marker["header"])))
            opened.append(opened[-1].inner[-1])
        elif opened[1:]:
            opened.pop().end = marker.start()
    return opened[0]


def _within(block: _Block) -> Iterator[_Block]:
    for inner in block.inner:
        yield inner
        yield from _within(inner)


def _rows(header: str) -> list[dict[str, str]]:
    """The values in a block's header, a row for each repetition. `a*2` is `a, a`, and `(a, b)*2` is `a, b, a, b`."""
    columns = {}
    for name, listed in _ASSIGNED.findall(re.sub(r"\n\s*\*?", " ", header)):
        items = _GROUP.sub(lambda group: ",".join([group[1]] * int(group[2])), listed).split(",")[:MAX_COPIES]
        counted = ((_TIMES.fullmatch(each.strip()), each.strip()) for each in items)
        columns[name] = [
            value for times, each in counted for value in ([times[1].strip()] * int(times[2]) if times else [each])
        ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)] or [{}]


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _copy(fact: F, values: Values, words: re.Pattern[str]) -> F:
    def own(field: object) -> Any:
        if isinstance(field, Span):
            return structs.replace(field, values=tuple(values.items()))
        if isinstance(field, tuple):
            return tuple(map(own, field))
        return words.sub(lambda word: values.get(word[1], word[0]), field) if isinstance(field, str) else field

    return type(fact)(*map(own, structs.astuple(fact))) if values else fact


def _defines(define: Define, instances: Iterator[Values], words: re.Pattern[str]) -> list[Define]:
    """A macro's copies, one for each name that it gets. Of copies with one name, the first is kept."""
    found: dict[str, Define] = {}
    for values in instances:
        name, body = (filled(words.sub(r"@\1@", each), values) for each in (define.name, define.body))
        found.setdefault(name, structs.replace(define, name=name, body=body))
    return list(found.values())
