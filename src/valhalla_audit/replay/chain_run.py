"""`replay` with gdb: which of the chain a command reaches."""

import shlex
import signal
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from valhalla_audit.model.errors import CannotCheckError
from valhalla_audit.model.text import at, counted, visible
from valhalla_audit.pack.observations import Observation
from valhalla_audit.pack.tables import write_table
from valhalla_audit.replay.allocators import WatchedAllocator
from valhalla_audit.replay.block_report import report_blocks
from valhalla_audit.replay.blocks import BlockRecorder
from valhalla_audit.replay.calls import ObservedCall, ObservedCalls, Stack, Verdict
from valhalla_audit.replay.debugger import BreakpointHit, Exit, ending, under_gdb
from valhalla_audit.replay.evidence import ReplayedEvidence
from valhalla_audit.replay.libraries import Libraries
from valhalla_audit.replay.outcome import ReplayOutcome
from valhalla_audit.replay.stacks import StackRecorder

_STATUSES = ("observed", "not observed", "not observable")
_FUNCTION_COLUMNS = ("status", "name", "path", "line", "detail")
_EDGE_COLUMNS = ("status", "from", "to", "path", "line", "detail")
_FUNCTIONS = "gdb/functions.csv"
_EDGES = "gdb/edges.csv"
_SCREENFUL = 40
_LACKING = "not in the chain"
_INTERRUPTED = "was interrupted under gdb, so what is not observed may only not have run yet"
_SECONDS_BETWEEN_REPORTS = 10

Progress = Callable[[str], None]


def replay_chain(
    evidence: ReplayedEvidence,
    command: Sequence[str],
    allocators: Iterable[WatchedAllocator] = (),
    progress: Progress | None = None,
) -> ReplayOutcome:
    """Run a command under gdb and report what it reached. The exit code is 1 if that is none of the chain.

    Ctrl-C ends the program, and keeps what was seen until then.
    """
    if not evidence.functions:
        raise CannotCheckError("the pack's chains hold no native function", "audit with an --entry that reaches C++")
    stacks, blocks, status = _record(evidence, command, allocators, progress)
    block_lines, block_table = report_blocks(blocks.blocks, evidence)
    calls = ObservedCalls(evidence, stacks)
    functions = [(seen.status, node.name, node.path, node.line, seen.detail) for node, seen in calls.functions.items()]
    edges = [
        (seen.status, replayed.source.name, replayed.target.name, replayed.edge.path, replayed.edge.line, seen.detail)
        for replayed, seen in calls.edges.items()
    ]
    lacking = [
        (_LACKING, call.source.name, call.target.name, call.source.path, call.line, _why_lacking(call, evidence))
        for call in calls.lacking
    ]
    lines = [
        *_section("Functions", functions, _FUNCTIONS),
        *_section("Edges", [(row[0], f"{row[1]} -> {row[2]}", *row[3:]) for row in edges], _EDGES),
        *_section(
            "Calls that the chain lacks", [("observed", f"{row[1]} -> {row[2]}", *row[3:]) for row in lacking], _EDGES
        ),
        *block_lines,
        f"{shlex.join(command)} {_INTERRUPTED if status is None else f'{ending(status)} under gdb'}.",
        f"Functions: {_tally(calls.functions.values())}.",
        f"Edges: {_tally(calls.edges.values())}; {len(lacking):,} observed but not in the chain.",
    ]
    if others := len(evidence.nodes) - len(evidence.functions):
        lines.append(f"Not observable by gdb: {counted(others, 'node')} of Python, glue, registries and classes.")
    if blocks.is_spent:
        lines.append(f"Allocations were followed for the first {counted(blocks.stops, 'stop')} only.")
    if not calls.stacks:
        lines.append(_why_nothing(bool(stacks.symbols)))
    files = {
        _FUNCTIONS: write_table(_FUNCTION_COLUMNS, functions),
        _EDGES: write_table(_EDGE_COLUMNS, [*edges, *lacking]),
        "gdb/allocations.csv": block_table,
        "gdb/stacks.txt": "".join(f"{visible(line)}\n" for stack in calls.stacks for line in _shown(stack)).encode(),
    }
    exit_code = 128 + signal.SIGINT if status is None else 0 if calls.stacks else 1
    return ReplayOutcome(Observation("Run under gdb", "\n".join(map(visible, lines)), files), exit_code)


def _record(
    evidence: ReplayedEvidence,
    command: Sequence[str],
    allocators: Iterable[WatchedAllocator],
    progress: Progress | None,
) -> tuple[StackRecorder, BlockRecorder, int | None]:
    """Run the command to its end. Returns the recorders and its exit status, which is None if it was interrupted."""
    libraries, reported = Libraries(), time.monotonic()
    with under_gdb(command) as debugger:
        stacks = StackRecorder(evidence, debugger, libraries)
        recorders = stacks, BlockRecorder(allocators, evidence.allocations, debugger, libraries)
        with suppress(KeyboardInterrupt):
            while not isinstance(event := debugger.resume(), Exit):
                if isinstance(event, BreakpointHit):
                    for recorder in recorders:
                        recorder.on(event)
                else:
                    added, dropped = libraries.refresh(event)
                    for library in dropped:
                        debugger.forget(library.span)
                    for recorder in recorders:
                        for library in dropped:
                            recorder.drop(library)
                        for library in added:
                            recorder.load(library)
                if progress and time.monotonic() - reported >= _SECONDS_BETWEEN_REPORTS:
                    reported, seen = time.monotonic(), counted(stacks.functions_seen, "function")
                    stops = stacks.stops + recorders[1].stops
                    progress(f"{seen} seen so far, in {counted(stops, 'stop')}; Ctrl-C keeps them")
            return *recorders, event.status
    return *recorders, None


def _section(title: str, rows: Sequence[tuple[str, str, str, int, str]], table: str) -> Iterator[str]:
    """One list of the report: a screenful of each status, then all that was observed, where it stays in view."""
    if not rows:
        return
    yield title
    for status in reversed(_STATUSES):
        group = [row[1:] for row in rows if row[0] == status]
        shown = group if status == "observed" else group[:_SCREENFUL]
        for what, path, line, detail in shown:
            yield f"  {status:<14}  {what}  {at(path, line)}" + (f"  ({detail})" if detail else "")
        if len(group) > len(shown):
            yield f"  {status:<14}  and {len(group) - len(shown):,} more, in observations/{table}"
    yield ""


def _tally(verdicts: Collection[Verdict]) -> str:
    counts = Counter[str](verdict.status for verdict in verdicts)
    parts = [f"{counts[status]:,} {status}" for status in _STATUSES]
    if shared := sum(verdict.shared for verdict in verdicts):
        parts[0] += f" ({shared:,} only by a shared name)"
    return ", ".join(parts)


def _why_lacking(call: ObservedCall, evidence: ReplayedEvidence) -> str:
    if stop := next((stop for stop in evidence.stops.get(call.source, ()) if stop.line == call.line), None):
        return f"the chain stops at {stop.name}: {stop.reason}"
    if not call.through:
        return ""
    return f"through {counted(len(call.through), 'frame')}" + (f", first {call.through[0]}" if call.through[0] else "")


def _why_nothing(loaded: bool) -> str:
    if loaded:
        return "The run reached none of the chain, though it loaded the code."
    return (
        "The run reached none of the chain: no code that it loaded has these functions. "
        "Child processes are not followed; `valhalla doctor PACK --binary LIB` examines a library."
    )


def _shown(stack: Stack) -> Iterator[str]:
    yield f"{stack.entered.name}  {stack.entered.path}:{stack.entered.line}  ({counted(stack.times, 'time')})"
    for frame in stack.frames:
        yield f"  from {frame.name or '?'}" + (f"  {frame.path}:{frame.line}" if frame.line else "")
    yield ""
