"""Who in the tree writes a global or a field."""

from __future__ import annotations

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.passing import is_open_reference
from valhalla_audit.link.cpp.reading import Reader, Reading
from valhalla_audit.link.cpp.users import means, users
from valhalla_audit.link.cpp.words import Holder
from valhalla_audit.link.cpp.writes import Write, exposures, writes_to
from valhalla_audit.model.anchors import Step

MAX_WRITERS = 200  # functions that write one variable
MAX_DATA_WRITERS = 24  # the same for a number or a `void *`, which seldom holds a function when so many write it


class Writer(Struct, frozen=True):
    """A write and where it stands. Without `is_identified`, it may be to another variable of the same name."""

    holder: Holder
    write: Write
    is_identified: bool = True

    @property
    def step(self) -> Step:
        verb = "is" if self.write.sure and self.is_identified else "may be"
        return Step(self.holder.path, self.write.node.line, f"`{self.write.name}` {verb} written here")


class Writers(Struct, frozen=True):
    """The writes to one variable that were found, and the `gaps`: places that may hide more."""

    found: tuple[Writer, ...] = ()
    gaps: tuple[Step, ...] = ()


def initialisers(cpp: Reader, variable: Variable) -> list[tuple[Reading, ir.Expression | None]]:
    """The values that a variable's declarations give it; None for one that was not understood."""
    return [(reading, reading.body.value) for reading in map(cpp.reading, cpp.definitions.of_variable(variable))]


@memoised("fact", Writers())
def writers(cpp: Reader, variable: Variable, most: int) -> Writers:
    """Every write but for `initialisers`, in up to `most` functions."""
    spelled = type_name(variable.type)
    is_field = variable.has(Trait.MEMBER) and not variable.has(Trait.STATIC)
    if spelled.const and "*" not in variable.type.rpartition(">")[2] and not is_field:
        return Writers()
    found: list[Writer] = []
    gaps: list[Step] = []
    writing = 0
    for holder in users(cpp, variable):
        if isinstance(holder, Step):
            gaps.append(holder)
            continue
        if excess := cpp.reading(holder).body.excess:
            gaps.append(Step(holder.path, holder.line, f"`{variable.name}` is in code that was not read: {excess}"))
        if own := _writes_by(cpp, holder, variable):
            if (writing := writing + 1) > most:
                gaps.append(Step(holder.path, holder.line, f"more than {most} functions write `{variable.name}`"))
                break
            found += own
    return Writers(tuple(found), tuple(gaps))


def _writes_by(cpp: Reader, holder: Holder, variable: Variable) -> list[Writer]:
    reading = cpp.reading(holder)
    made = writes_to(reading, variable.name)
    if isinstance(holder, Variable) and is_open_reference(holder.type) and (referent := reading.body.value):
        made += (each for each in exposures(reading, referent, referent) if each.name == variable.name)
    meant = ((write, means(reading, write.variable, variable)) for write in made)
    return [Writer(holder, write, bool(answer)) for write, answer in meant if answer is not False]
