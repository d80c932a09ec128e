"""For each kernel whose definition lists its types: what it computes in, and whether each rule holds for it."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from valhalla_audit.checks.numerics.build_types import BuildTypes
from valhalla_audit.checks.numerics.clearance import Cleared, Clearing
from valhalla_audit.checks.outcome import Site
from valhalla_audit.facts.cpp.extract import KERNEL
from valhalla_audit.facts.cpp.schema import Trait
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.stability import KernelNumerics, Standing
from valhalla_audit.source.selection import path_matcher
from valhalla_audit.templates.flow import Hazard

_RULES: tuple[Hazard, ...]
_RULES = ("half-accumulation", "epsilon-underflow", "epsilon-outside-root", "unbounded-exp", "truncating-cast")


class _Read(Struct, array_like=True):
    kernel: Step
    accepts: list[str]
    cleared: Cleared


def kernel_numerics(linker: Linker, hazards: Mapping[Hazard, Sequence[Site]]) -> list[KernelNumerics]:
    """A row for each kernel. One of `hazards` counts against a kernel that runs its line, or is among its steps."""
    vocabulary, cpp = Vocabulary(linker.plan.settings.numerics), linker.cpp
    if not vocabulary.settings.build_type:
        return []
    types = BuildTypes(cpp, vocabulary)
    paths = sorted(filter(path_matcher(vocabulary.settings.paths), cpp.catalogue.files(KERNEL)))
    units = ["\n".join([path, *types.definitions(path)]) for path in paths]

    def read(unit: str) -> list[_Read]:
        path, *definitions = unit.split("\n")
        own = cpp.within(cpp.includes.closure(path).union(*map(cpp.includes.closure, definitions)))
        accepts, choices = types.accepted(path, own), types.floating(path, own) or [()]
        return [
            _Read(Step(path, each.line, own.symbol(each).name), accepts, Clearing(own, vocabulary).run(each, choices))
            for each in own.catalogue.definitions(path)
            if each.has(Trait.KERNEL)
        ]

    found = linker.index.derived.each("kernel numerics", list[_Read], units, read)
    return [_row(each, hazards) for in_file in found.values() for each in in_file]


def _row(read: _Read, hazards: Mapping[Hazard, Sequence[Site]]) -> KernelNumerics:
    kernel, cleared = read.kernel, read.cleared
    standings: dict[str, Standing] = {}
    reasons: dict[Standing, Step] = {}
    for hazard in _RULES:
        doubts = [step for each, step in cleared.doubts if each == hazard]
        places = {(step.path, step.line) for step in doubts}
        own = (
            Step(site.path, site.line, site.message)
            for site in hazards.get(hazard, ())
            if (site.path, site.line) in places or kernel.path in (site.path, *(step.path for step in site.steps))
        )
        finding, doubt = next(own, None), cleared.gap or next(iter(doubts), None)
        standing: Standing = "violated" if finding else "unknown" if doubt else "holds"
        standings[hazard.replace("-", "_")] = standing
        reasons.setdefault(standing, finding or doubt or Step("", 0, "all of its arithmetic was typed"))
    reason = reasons.get("unknown") or reasons.get("violated") or reasons["holds"]
    return KernelNumerics(
        kernel=kernel.note, path=kernel.path, line=kernel.line, accepts=tuple(read.accepts),
        computes_in=tuple(cleared.formats), **standings,
        reason=reason.note, reason_path=reason.path, reason_line=reason.line,
    )  # fmt: skip
