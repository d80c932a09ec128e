"""Tell from text alone which functions may matter, since parsing all that touch a 16-bit type takes too long."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from functools import cache

from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.values.formats import HALVES
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import memoised
from valhalla_audit.syntax.lexical import blank_comments_and_literals

_WORD = re.compile(r"[A-Za-z_]\w*")
_LOOPS = frozenset({"for", "while"})
_EPSILON = re.compile(r"[eE][pP][sS]|\d[eE]-\d|\.000")
_TINY = re.compile(r"[eE]-(?:0*[89]|0*[1-9]\d)|\.0000000")
# The start of a statement that adds to what it assigns. A loop's step ends in a bracket, and is not one.
_ADDED_TO = re.compile(r"[;{})](?=[\s*(]*(\w+)[^;{}=]*(?:\+=[^;{]*;|=[^;{]*\b\1\b[^;{]*\+))")
_AXIS = re.compile(r"[=(,]\s*-?[1-9]\s*[,)]")
_WIDE = r"\b(?:u?int\w*|s?size_t|unsigned|long|float|double|string)[\s*&]+(?:[^;(){}]*,\s*)?"
_VARYING = r"\s*\((?![\s\-\d.eEfF]*\))"


Templates = dict[str, list[Function | str]]
"""By name: a file's templates with that name or in a class of that name, and the text of such aliases and macros."""


class Sifter:
    """Quick tests on a function's text, before macros are expanded. They may let through what does not matter."""

    def __init__(self, index: Index, vocabulary: Vocabulary) -> None:
        self._index = index
        self._halves = frozenset(vocabulary.half_words)
        self._switches = tuple(switch.prefix for switch in vocabulary.settings.type_switch)
        self._prefixes = (*self._switches, *(table.prefix for table in vocabulary.settings.build_type))
        self._bound = frozenset(switch.binds for switch in vocabulary.settings.type_switch)
        self._exp, self._log, self._root = (frozenset(vocabulary.words("cpp", each)) for each in ("exp", "log", "root"))
        self._half_casts = frozenset(vocabulary.half_casts("cpp"))
        calls = [call for call in vocabulary.settings.call if call.language == "cpp" and call.destination is not None]
        writing = (call for call in calls if call.means in ("sum", "atomic-add", "cast", "add", "maximum"))
        self._arithmetic = self._exp | self._half_casts | {name for call in writing for name in call.names}
        self._python = {
            name: call for call in vocabulary.settings.call if call.language == "python" for name in call.names
        }
        self.memo = index.memo()

    def is_start(self, function: Function, unit: "UnitSifter") -> bool:
        """Whether a function matters as it is written, before any template has its arguments."""
        code = self._code(function)
        words = set(_WORD.findall(code))
        divides = "/" in code or "div" in code.lower()
        if words & self._exp and (divides or words & self._log):
            return True
        if words & self._root and divides and _EPSILON.search(code):
            return True
        if words & (self._halves | self._half_casts) or any(prefix in code for prefix in self._switches):
            return unit.leads(function)
        # Its fields may be 16-bit.
        return not function.template and bool(words & self._arithmetic - self._exp)

    def is_python_start(self, code: str, held: Mapping[str, str]) -> bool:
        """Whether Python code may have a hazard. `held` gives the operator that each of some variables holds."""
        words = {held.get(word, word) for word in _WORD.findall(code)}
        calls = [self._python[word] for word in words & self._python.keys()]
        means = {call.means for call in calls}
        divides = "/" in code or "divide" in means
        return bool(
            ("cast" in means and (words & self._halves or any(call.to in HALVES for call in calls)))
            or ("exp" in means and (divides or "log" in means))
            or ("root" in means and divides and _EPSILON.search(code))
            or (means & {"sum", "reduce"} and _AXIS.search(code))
        )

    def builds_operator(self, code: str) -> bool:
        return any(word[0].isupper() for word in self._python.keys() & _WORD.findall(code))

    def has_arithmetic(self, function: Function | str) -> bool:
        return self._summary(function)[0]

    def unit(self, files: Set[str]) -> "UnitSifter":
        return UnitSifter(self, list(map(self._templates, sorted(files))))

    def words(self, function: Function | str) -> frozenset[str]:
        return self._summary(function)[1]

    @memoised("fact", {})
    def _templates(self, path: str) -> Templates:
        found: Templates = defaultdict(list)
        facts = self._index.cpp(path)
        generic = {cls.name for cls in facts.classes if cls.template}
        for function in facts.functions:
            owner = (*function.scope, *function.qualifier)[-1:]
            if function.body and (function.template or generic.intersection(owner)):
                for name in {function.name, *(owner if function.qualifier else generic.intersection(owner))}:
                    found[name].append(function)
        spelled = [(define.name, define.body) for define in facts.defines]
        spelled += [
            (name, alias.target)
            for alias in facts.aliases
            for name in (alias.name, *generic.intersection(alias.scope[-1:]))
        ]
        spelled += [(cls.name, base) for cls in facts.classes for base in cls.bases]
        for name, text in spelled:
            if "<" in text or "template" in text:
                found[name].append(text)
        return found

    def _code(self, function: Function) -> str:
        assert function.body
        text = self._index.snapshot.text(function.path)[function.body.start : function.body.end]
        return f"{function.returns} {function.parameters}{blank_comments_and_literals(text).decode(errors='replace')}"

    @memoised("fact", (False, frozenset()))
    def _summary(self, function: Function | str) -> tuple[bool, frozenset[str]]:
        if isinstance(function, str):
            words = frozenset(_WORD.findall(function))
            return bool(words & self._arithmetic), words
        code = self._code(function)
        words = frozenset(_WORD.findall(code))
        types = self._halves & words | self._bound & words | set(function.template)
        types |= {word for word in words if word.startswith(self._prefixes)}
        facts = self._index.cpp(function.path)
        types |= {name for cls in facts.classes if cls.name in function.scope[-1:] for name in cls.template}
        has_arithmetic = (
            words & self._arithmetic
            or _TINY.search(code)
            or (words & _LOOPS and _may_accumulate(code))
            or (types and _conversion(frozenset(types)).search(code))
        )
        return bool(has_arithmetic), words


class UnitSifter:
    """The tests of a `Sifter`, followed through the templates of one translation unit."""

    def __init__(self, sifter: Sifter, tables: Iterable[Templates]) -> None:
        self._sifter = sifter
        self._tables: dict[str, list[Templates]] = defaultdict(list)
        for table in tables:
            for name in table:
                self._tables[name].append(table)
        self._barren: set[str] = set()

    def leads(self, function: Function) -> bool:
        """Whether a function has arithmetic that matters, or names a template that leads to some."""
        return self._sifter.has_arithmetic(function) or self.names_a_lead(self._sifter.words(function))

    def names_a_lead(self, words: Iterable[str]) -> bool:
        pending = [word for word in sorted(words) if word not in self._barren]
        seen = set(pending)
        for word in pending:
            for meant in (each for table in self._tables.get(word, ()) for each in table[word]):
                if self._sifter.has_arithmetic(meant):
                    return True
                inner = self._sifter.words(meant)
                pending += inner - seen - self._barren
                seen |= inner
        self._barren |= seen
        return False


def _may_accumulate(code: str) -> bool:
    names = {match[1] for match in _ADDED_TO.finditer(code)} - _LOOPS
    return any(not re.search(rf"{_WIDE}{name}\b", code) for name in names)


@cache
def _conversion(types: frozenset[str]) -> re.Pattern[str]:
    """`T(x)`, `static_cast<T>(x)` or `(T)x`, of something other than a literal."""
    names = "|".join(sorted(map(re.escape, types)))
    return re.compile(
        rf"(?:_cast<[\w:\s]*\b(?:{names})\s*>|\b(?:{names})){_VARYING}|\((?:\w+::)?(?:{names})\)\s*[A-Za-z_(]"
    )
