"""Judges a cited name. One that the tree lacks is ruled absent only if this tree was very likely meant."""

import builtins
import re
import sys
from collections.abc import Iterable

from rapidfuzz import fuzz

from valhalla_audit.cite.citations import Name, Ruling
from valhalla_audit.cite.definitions import NamedPlace, NamedPlaces
from valhalla_audit.cite.lexicon import MISSPELT, SAME_LETTERS, Lexicon
from valhalla_audit.cite.shapes import family, has_acronym, is_stand_in, looks_like_code
from valhalla_audit.cite.usage import Usage
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.text import humps

DEFINED = "defined here"
_STANDARD = frozenset({"std", "self", "this", "cls", *sys.stdlib_module_names, *dir(builtins)})
_PYTHON_C_API = re.compile(r"_?Py[A-Za-z]*_[A-Z]")
_SWITCHES = ("enable", "disable", "use", "with")
_OPEN_MODULE = re.compile(rb"from (?!\.\w)\S+ import \*|globals\(\)|__getattr__|setattr\(")
_SURE_HUMPS = 3


class CitedNames:
    """`packages` are the tree's own Python packages."""

    def __init__(self, definitions: NamedPlaces, usage: Usage, linker: Linker, packages: frozenset[str]) -> None:
        self._definitions = definitions
        self._usage = usage
        self._linker = linker
        self._lexicon = Lexicon(linker.index)
        self._packages = packages
        self._rulings: dict[object, Ruling | None] = {}

    def judge(self, name: Name) -> Ruling | None:
        """Rule on a name; None for what turns out to be no citation, such as `e.g` or an ordinary word."""
        key = (name.text, name.setting, name.called)
        if key not in self._rulings:
            self._rulings[key] = self._found(name) or (self._lone(name) if len(name.parts) == 1 else self._member(name))
        return self._rulings[key]

    def _found(self, name: Name) -> Ruling | None:
        dotted = "." in name.text
        if (
            dotted
            and self._definitions.is_module(name.parts[0])
            and self._is_meant(name)
            and (symbol := self._resolve(name.text))
        ):
            return Ruling("holds", DEFINED, symbol.path, symbol.line)
        found = self._definitions.named(name.parts) or self._inherited(name.parts)
        if found and (self._is_meant(name) or dotted or found[0].kind in ("class", "function", "macro")):
            reason = (
                DEFINED
                if len({each.parts for each in found if each.kind == found[0].kind}) == 1
                else "one of several definitions"
            )
            return Ruling("holds", reason, found[0].path, found[0].line)
        if not self._is_meant(name):
            return None
        spelling = ("." if dotted else "::").join(name.parts)
        if place := self._usage.spelled(spelling):
            return Ruling("holds", "used here", place.path, place.line)
        if dotted and (symbol := self._resolve(spelling)):
            return Ruling("holds", DEFINED, symbol.path, symbol.line)
        if place := self._usage.spelled_elsewhere(spelling):
            return Ruling("holds", "used here, outside the audited code", place.path, place.line)
        return None

    def _resolve(self, dotted: str) -> Symbol | None:
        """The symbol that a dotted name means, through Python's imports and the bindings."""
        return next((frame.symbol for frame in self._linker.frames(dotted)), None)

    def _is_meant(self, name: Name) -> bool:
        """Whether a name is meant as code at all. That some program spells `true`, `e.g` or GitHub says nothing."""
        if len(name.parts) == 1:
            product = name.setting == "prose" and "_" not in name.text and len(humps(name.text)) < _SURE_HUMPS
            ordinary = name.text.isalpha() and name.text.islower()
            return (name.called and not ordinary) or (
                looks_like_code(name.text) and not (product and name.text[0].isupper())
            )
        marked = name.setting == "code" or name.called or "::" in name.text
        return marked or name.parts[0] in self._packages or any(map(looks_like_code, name.parts))

    def _owners(self, parts: tuple[str, ...]) -> list[NamedPlace]:
        named = self._definitions.named(parts[:-1]) if len(parts) > 1 else []
        return [each for each in named if each.kind in ("class", "alias")]

    def _inherited(self, parts: tuple[str, ...]) -> list[NamedPlace]:
        ancestors, _ = self._definitions.ancestors(self._owners(parts))
        return [
            each for owner in ancestors for each in self._definitions.in_file(owner.path, (*owner.parts, parts[-1]))
        ]

    def _lone(self, name: Name) -> Ruling | None:
        if not self._is_meant(name) or name.text in _STANDARD or _PYTHON_C_API.match(name.text):
            return None
        if path := self._usage.commented(name.text):
            return Ruling("unknown", "only a comment has it", path)
        nearest, likeness = self._nearest(name.text)
        # A sentence may call `thread_pool` the ThreadPool.
        restyled = likeness == SAME_LETTERS and name.setting != "code" and not name.called
        if restyled or not self._belongs_here(name, name.text, likeness):
            hint = nearest if likeness >= MISSPELT else ("", 0, "")
            return Ruling("unknown", "not in the source, and may not be meant to be", *hint)
        return Ruling("absent", "not in the source", *nearest)

    def _belongs_here(self, name: Name, word: str, likeness: float) -> bool:
        """Whether a word that the tree lacks is written as code, and looks like one of the tree's own names."""
        words = [each for each in humps(word) if len(each) > 1]
        marked = name.setting == "code" or name.called or len(name.parts) > 1
        long = len(words) >= _SURE_HUMPS
        if len(words) < 2 or is_stand_in(word) or name.from_shell:
            return False
        if word.isupper():
            return likeness >= MISSPELT or words[0] in _SWITCHES or family(word) in self._lexicon.families
        if not marked and (name.setting == "block" or not long or word.islower()):
            return False  # as likely the label of a diagram, or a product
        if word.islower():
            return name.called or (long and likeness >= MISSPELT)  # or else a parameter, an option or a column
        if likeness >= MISSPELT:
            return True
        if word[0].islower():
            return family(word) in self._lexicon.families  # `vendorMalloc` carries the name of its library
        if marked:
            return long or name.called or not has_acronym(word)
        return 2 * len(self._lexicon.vocabulary.intersection(words)) > len(words)

    def _member(self, name: Name) -> Ruling | None:
        root, last = name.parts[0], name.parts[-1]
        owners = self._owners(name.parts)
        if not self._is_meant(name) and not owners:
            return None
        if is_stand_in(name.text):
            return Ruling("unknown", "looks like an example")
        if owners:
            return self._missing_from_class(name, owners)
        if root in _STANDARD and root not in self._packages:
            return Ruling("unknown", "from outside the source")
        scoped = any(each.kind == "scope" for each in self._definitions.named((root,))) and "::" in name.text
        packaged = root in self._packages or (self._definitions.is_module(root) and last[0].isupper())
        if scoped or (packaged and "." in name.text):
            return self._missing_from_scope(name)
        if root[0].isupper() and not self._usage.commented(root) and self._belongs_here(name, root, 0):
            subclasses = self._definitions.named((last,))
            nearest = (
                _pointing_at(_likest(name.text, subclasses, len(name.parts))) if subclasses else self._nearest(root)[0]
            )
            return Ruling("absent", f"the source has no {root}", *nearest)
        return Ruling("unknown", f"the source does not define {name.text.removesuffix(last).rstrip(':.~')}")

    def _missing_from_class(self, name: Name, owners: list[NamedPlace]) -> Ruling:
        """Rule on a member that was not found in its class.

        A class may have members that no parser sees: from a macro, a constructor or a base outside the tree.
        """
        last = name.parts[-1]
        ancestors, whole = self._definitions.ancestors(owners)
        for owner in ancestors:
            line = next((n for n in self._usage.lines_with(last, owner.path) if owner.line <= n <= owner.end_line), 0)
            if line and owner.is_python and f"self.{last}".encode() in self._usage.code(owner.path):
                return Ruling("holds", "an attribute, used here", owner.path, line)
            if line and self._definitions.has_unread_part(owner, line):
                return Ruling("unknown", f"{owner.parts[-1]} spells it where no declaration was read", owner.path, line)
        if not whole and (self._usage.commented(last) or all(owner.kind == "alias" for owner in owners)):
            return Ruling("unknown", f"{owners[0].parts[-1]} may have it from a base outside the source")
        in_sentence = name.setting != "code" and not looks_like_code(last)
        if "." in name.text and not name.called and (in_sentence or not owners[0].is_python):
            return Ruling("unknown", f"{owners[0].parts[-1]} has no such member, but none may be meant")
        members = [each for owner in ancestors for each in self._definitions.members(owner)]
        nearest = _likest(name.text, [*members, *self._definitions.named((last,))], 2)
        return Ruling("absent", f"{owners[0].parts[-1]} has no such member", *_pointing_at(nearest))

    def _missing_from_scope(self, name: Name) -> Ruling:
        """Rule on a name that was not found, but starts with one of the tree's namespaces or packages."""
        missing = next((part for part in name.parts[1:] if not self._usage.commented(part)), "")
        if missing and not self._definitions.is_module(missing):
            return Ruling("absent", f"the source has no {missing}", *self._respelled(name, missing))
        # Without its namespaces: `Class::Method`, or a class or function alone.
        tail = name.parts[-2:] if name.parts[-2][0].isupper() else name.parts[-1:]
        dotted = "." in name.text
        found = [each for each in self._definitions.named(tail) if each.kind != "scope" and each.is_python == dotted]
        if "::" in name.text and len({each.parts for each in found}) == 1 and len(found[0].parts) == len(name.parts):
            return Ruling("moved", "it is in another namespace", *_pointing_at((found[0], len(name.parts))))
        if found and dotted and name.parts[0] in self._packages and self._module_lacks(name):
            return Ruling("absent", "its module has no such name", *self._python_suggestion(name, found[0]))
        hint = self._respelled(name, name.parts[-1])
        return Ruling("unknown", "the source has its parts, but not put together so", *hint)

    def _module_lacks(self, name: Name) -> bool:
        """Whether nothing in the module or package before the last dot could give it that name."""
        module = self._resolve(".".join(name.parts[:-1]))
        home = module.path.removesuffix("__init__.py") if module else ""
        if not module or not home.removesuffix(".py").rstrip("/").endswith(name.parts[-2]):
            return False
        inside = (path for path in self._usage.files_with(name.parts[-1]) if path.startswith(home))
        bare = re.compile(rb"(?<![\w.'\"])%s\b" % name.parts[-1].encode())
        spelled = any(bare.search(self._usage.code(path)) for path in inside)
        return not spelled and not _OPEN_MODULE.search(self._usage.code(module.path))

    def _python_suggestion(self, name: Name, namesake: NamedPlace) -> tuple[str, int, str]:
        """A similar name in the same module, or else the same name in the module that does have it."""
        start = max((at for at, part in enumerate(namesake.parts) if part == name.parts[0]), default=0)
        like = self._respelled(name, name.parts[-1])
        return like if like[0] else _pointing_at((namesake, len(namesake.parts) - start))

    def _respelled(self, name: Name, part: str) -> tuple[str, int, str]:
        """The place and spelling of a real name that differs in this part alone."""
        for word, _ in self._lexicon.like(part):
            parts = tuple(word if each == part else each for each in name.parts)
            text = ("." if "." in name.text else "::").join(parts)
            if found := self._resolve(text) if "." in text else next(iter(self._definitions.named(parts)), None):
                return found.path, found.line, text
        return "", 0, ""

    def _nearest(self, word: str) -> tuple[tuple[str, int, str], float]:
        """The place and spelling of the most similar real name, and its score."""
        for other, likeness in self._lexicon.like(word):
            found = self._definitions.named((other,))
            if place := found[0] if found else self._usage.spelled(other):
                return (place.path, place.line, other), likeness
        return ("", 0, ""), 0


def _likest(text: str, candidates: Iterable[NamedPlace], depth: int) -> tuple[NamedPlace, int] | None:
    best = max(candidates, key=lambda each: fuzz.ratio(text, each.spelled(depth)), default=None)
    return (best, depth) if best else None


def _pointing_at(nearest: tuple[NamedPlace, int] | None) -> tuple[str, int, str]:
    return (nearest[0].path, nearest[0].line, nearest[0].spelled(nearest[1])) if nearest else ("", 0, "")
