"""The identifiers of a tree as a whole: which are similar to a given one, and what words they are made of."""

import re
from collections import defaultdict
from functools import cached_property

from rapidfuzz import fuzz, process

from valhalla_audit.cite.shapes import family
from valhalla_audit.index.index import Index
from valhalla_audit.model.text import humps

# Similarity scores, out of 100.
SAME_LETTERS = 100.0
MISSPELT = 90.0
_SUGGESTED = 70.0
_OFFERED = 8


class Lexicon:
    def __init__(self, index: Index) -> None:
        self._index = index

    def like(self, word: str) -> list[tuple[str, float]]:
        """Similar identifiers with their scores, the best first. `Conv2D` is nearer to `Conv2d` than `Conv3D` is."""
        twins = self._by_letters.get(_letters(word), ())
        recased = [(each, SAME_LETTERS if each.isupper() == word.isupper() else _SUGGESTED) for each in twins]
        ends = (match.end() - 1 for match in re.finditer(f"{re.escape(word)} ", self._text))
        longer = sorted((self._text[self._text.rfind(" ", 0, end) + 1 : end] for end in ends), key=len)
        alike = process.extract(word, self._words, scorer=fuzz.ratio, limit=_OFFERED, score_cutoff=_SUGGESTED)
        found = recased + [(each, MISSPELT) for each in longer[:_OFFERED]] + [(each, score) for each, score, _ in alike]
        return sorted(found, key=lambda candidate: -candidate[1])

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The words of which the identifiers are made."""
        return frozenset(humps(self._text))

    @cached_property
    def families(self) -> frozenset[str]:
        """The prefixes of the names that the tree defines, as against those that it only uses."""
        return frozenset(family(key.removeprefix("#")) for key in self._index.all_keys()) - {""}

    @cached_property
    def _words(self) -> list[str]:
        return sorted(word for word in self._index.words if word.isascii() and word.isidentifier())

    @cached_property
    def _text(self) -> str:
        return " ".join(self._words) + " "

    @cached_property
    def _by_letters(self) -> dict[str, list[str]]:
        words = defaultdict(list)
        for word in self._words:
            words[_letters(word)].append(word)
        return words


def _letters(word: str) -> str:
    return word.lower().replace("_", "")
