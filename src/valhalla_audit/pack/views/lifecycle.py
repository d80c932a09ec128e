"""The files under `memory_lifecycle/`."""

from collections.abc import Iterable, Iterator, Sequence

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.lifecycle import Allocation, Episode, Stage
from valhalla_audit.model.text import visible
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.drawing import to_dot
from valhalla_audit.pack.layout import LIFECYCLE
from valhalla_audit.pack.lifecycle_drawing import draw_lifecycle
from valhalla_audit.pack.tables import struct_table, write_table

_FOLDER = "evidence/memory_lifecycle"
_STATIC = "# Read from the source. Nothing was run."


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    lifecycle = context.result.lifecycle
    rows, episodes = lifecycle.allocations, lifecycle.episodes
    yield LIFECYCLE, struct_table(Allocation, rows, without=("steps",))
    yield f"{_FOLDER}/lifecycle.dot", to_dot(draw_lifecycle(lifecycle)).encode()
    yield f"{_FOLDER}/subjects.csv", _subjects(context, episodes)
    created = [*_chains(episodes, "create")] or ["", "No template names a subject that Python creates."]
    yield f"{_FOLDER}/create_log.txt", _log("Where Python creates each subject", created)
    allocated = (line for row in rows for line in _allocation(row))
    yield f"{_FOLDER}/alloc_log.txt", _log("What allocates", [*_chains(episodes, "allocate"), *allocated])
    yield f"{_FOLDER}/free_log.txt", _log("What releases", [*_chains(episodes, "release"), *_releases(context, rows)])


def _log(title: str, lines: Iterable[str]) -> bytes:
    return "".join(f"{visible(line)}\n" for line in (f"# {title}", _STATIC, *lines)).encode()


def _steps(steps: Iterable[Step]) -> Iterator[str]:
    return (f"    {step.path}:{step.line}  {step.note}" for step in steps)


def _chains(episodes: Sequence[Episode], stage: Stage) -> Iterator[str]:
    for episode in (each for each in episodes if each.stage == stage):
        end = episode.end or ("(more may lie further on)" if episode.steps else "(no chain was found)")
        yield from ("", f"{episode.subject}: {episode.start} -> {end}")
        yield from _steps(episode.steps)


def _allocation(row: Allocation) -> Iterator[str]:
    yield from ("", f"{row.path}:{row.line}  {row.api} in {row.function}: {row.verdict}")
    details = {"pointer": row.pointer, "size": row.size, "owner": row.owner, "compiled when": row.condition}
    yield from (f"  {name}: {value}" for name, value in details.items() if value)
    yield from _steps(row.steps)


def _releases(context: ViewContext, rows: Sequence[Allocation]) -> Iterator[str]:
    last = None
    for row in sorted((row for row in rows if row.release_line), key=lambda row: (row.release_path, row.release_line)):
        if last != (place := (row.release_path, row.release_line)):
            yield from ("", f"{row.release_path}:{row.release_line}  {row.release_api}", f"  {context.excerpt(*place)}")
        yield f"    for {row.path}:{row.line}  {row.api} in {row.function}: {row.verdict}"
        last = place


def _subjects(context: ViewContext, episodes: Sequence[Episode]) -> bytes:
    columns = ("subject", "stage", "start", "end", "step", "path", "line", "what", "excerpt")
    rows = (
        (
            each.subject,
            each.stage,
            each.start,
            each.end,
            number,
            s.path,
            s.line,
            s.note,
            context.excerpt(s.path, s.line),
        )
        for each in episodes
        for number, s in enumerate(each.steps or [Step("", 0, "no chain was found")], 1)
    )
    return write_table(columns, rows)
