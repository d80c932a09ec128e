"""The two logs of numerical stability, and the table of kernels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from valhalla_audit.model.stability import KernelNumerics, NarrowingCast, OverflowTrail
from valhalla_audit.model.text import counted, visible
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.reach_words import some_of
from valhalla_audit.pack.tables import struct_table

_READ = "# Read from the source. This is not the record of a run: nothing was built or executed."
_NAMED = 5


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield "evidence/stability_proof/fp16_cast_trace.txt", _text(_cast_trace(context))
    yield "evidence/stability_proof/grad_overflow.log", _text(_overflow_log(context.result.stability.overflow))
    if kernels := context.result.stability.kernels:
        yield "evidence/stability_proof/kernel_numerics.csv", struct_table(KernelNumerics, kernels)


def _text(lines: Iterable[str]) -> bytes:
    return "".join(f"{visible(line)}\n" for line in lines).encode()


def _cast_trace(context: ViewContext) -> Iterator[str]:
    casts, quick = context.result.stability.casts, context.result.reach is None
    yield from ("# Casts that narrow to float16 or bfloat16", _READ)
    if paths := context.plan.settings.numerics.paths:
        yield f"# Only these files were read, as `numerics.paths` says: {' '.join(paths)}"
    if not context.plan.settings.numerics.type:
        yield "# Empty: no template in the plan names a 16-bit type. Add one with `--template numerics`."
    elif not casts:
        yield "# Empty: no cast to a 16-bit type was found. A template that nothing here instantiates is not judged."
    else:
        yield '# "?" is a type that the source does not settle.'
        if quick:
            yield '# This pack was made with --quick, so "reached from" covers only its entries.'
        else:
            yield '# "Reached from" names the public APIs with a known path to the function, the nearest first.'
        kinds = Counter(map(_conversion, casts))
        yield from (f"# {count:6,}  {kind}" for kind, count in sorted(kinds.items(), key=lambda row: (-row[1], row[0])))
    for (path, line), here in groupby(casts, lambda cast: (cast.path, cast.line)):
        yield from _site(list(here), context.excerpt(path, line), quick)


def _site(casts: Sequence[NarrowingCast], excerpt: str, quick: bool) -> Iterator[str]:
    first = casts[0]
    yield from ("", f"{first.path}:{first.line}  in {first.function}", f"    {excerpt}")
    yield from (f"    {conversion}" for conversion in dict.fromkeys(map(_conversion, casts)))
    if first.condition:
        yield f"    compiled if {first.condition}"
    if roots := sorted({root for cast in casts for root in cast.roots}):
        yield f"    types given by {_some([f'{root.note} ({root.path}:{root.line})' for root in roots])}"
    if quick:
        yield f"    reached from {_some(first.entries) or 'no traced entry'}"
    elif first.apis:
        yield f"    reached from {some_of(first.apis, first.api_count)}"
    elif first.entries:
        yield f"    reached from {_some(first.entries)} (traced entries; no path from a public API is known)"
    else:
        yield "    no path from a public API is known"


def _conversion(cast: NarrowingCast) -> str:
    return f"{cast.source or '?'} -> {cast.target}, rounding {cast.rounding or 'not stated'}"


def _some(names: Sequence[str]) -> str:
    return some_of(names[:_NAMED], len(names))


def _overflow_log(trails: Sequence[OverflowTrail]) -> Iterator[str]:
    yield from ("# Loss scaling and the detection of overflow, from Python to the kernels", _READ)
    if not trails:
        yield "# Empty: no template in the plan describes loss scaling. A `[[numerics.overflow]]` table adds a stage."
    else:
        yield f'# {counted(len(trails), "stage")}. A "possible" step is one of several, chosen at run time.'
    for trail in trails:
        yield from ("", f"== {trail.text}")
        for step in trail.steps:
            kind = ", ".join(filter(None, (step.role, step.note)))
            source = f"  <- {step.from_path.rpartition('/')[2]}:{step.from_line}" * bool(step.from_line)
            yield f"{'  ' * step.depth}{step.name} [{kind}]  {step.path}:{step.line}{source}"
        if trail.gap:
            yield f"gap, from {trail.entry}: {trail.gap}"
