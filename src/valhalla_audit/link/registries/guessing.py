"""Guess which macros are registries that no template describes yet.

One argument of such a macro is a class, and another varies with it: `REGISTER(Add, AddKernel)`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from valhalla_audit.facts.cpp.schema import Class, MacroUse, Trait
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.link.registries.macro_sites import Wrappers

_FEWEST_USES = 3
_SAMPLE = 12


class Guess(Struct, frozen=True):
    """A macro that looks like a registry. `key` and `target` are the positions of its arguments.

    `runs` holds the virtual methods that most of the classes override, the commonest first.
    """

    macro: str
    uses: int
    first: MacroUse
    key: int
    target: int
    runs: list[str]


def likely_registries(cpp: CppResolver) -> list[Guess]:
    """The macros that look like registries, the most used first."""
    wrappers = Wrappers(cpp)
    unknown = [name for name in wrappers.used if not any(map(cpp.bodies.meanings.of, wrappers.reached(name)))]
    guesses = (guess for name in unknown for guess in _guess(cpp, cpp.catalogue.uses(name)))
    return sorted(guesses, key=lambda guess: -guess.uses)


def _guess(cpp: CppResolver, uses: Sequence[MacroUse]) -> Iterator[Guess]:
    uses = [use for use in uses if not use.has(Trait.MEMBER) and not cpp.nearness.area(use.path)]
    if len(uses) < _FEWEST_USES:
        return
    sample = uses[:: len(uses) // _SAMPLE + 1]
    columns = list(zip(*(use.arguments for use in sample), strict=False))
    for target in reversed(range(len(columns))):
        named = (
            cpp.names.type(text, Where(use.path, use.scope)).cls
            for use, text in zip(sample, columns[target], strict=True)
        )
        classes = list(dict.fromkeys(filter(None, named)))
        keys = [
            n for n, column in enumerate(columns) if n != target and all(t.strip('"').isidentifier() for t in column)
        ]
        if keys and len(classes) * 2 > len(sample) and (runs := _overridden(cpp, classes)):
            key = max(keys, key=lambda number: len(set(columns[number])))
            yield Guess(uses[0].name, len(uses), uses[0], key, target, runs)
            return


def _overridden(cpp: CppResolver, classes: Sequence[Class]) -> list[str]:
    counts: Counter[str] = Counter()
    for cls in classes:
        methods = cpp.catalogue.inside(cls, cpp.index.cpp(cls.path).functions)
        counts.update(
            list({each.name: 0 for each in methods if each.name[0] != "~" and cpp.definitions.is_virtual(each)})
        )
    return [name for name, count in counts.most_common(3) if count * 2 > len(classes)]
