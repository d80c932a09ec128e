"""`replay --memory`: what valgrind saw lost, beside what the pack says of each allocation."""

from collections import Counter
from collections.abc import Sequence

from valhalla_audit.model.text import counted, visible
from valhalla_audit.pack.observations import Observation
from valhalla_audit.pack.tables import write_table
from valhalla_audit.replay.evidence import ReplayedEvidence
from valhalla_audit.replay.outcome import ReplayOutcome
from valhalla_audit.replay.sites import AllocationSites
from valhalla_audit.replay.valgrind import Log, Loss

_COLUMNS = ("bytes", "blocks", "path", "line", "function", "api", "verdict", "stack")
_ALLOCATOR_FRAMES = ("malloc", "calloc", "realloc", "memalign", "posix_memalign", "operator new", "operator new[]")


def judge_memory(evidence: ReplayedEvidence, logs: Sequence[Log], run: str) -> ReplayOutcome:
    """Match valgrind's leaks to the pack's allocation sites. Any definitely lost byte is a failure.

    A run that did not end well is incomplete, and never clean.
    """
    sites = AllocationSites(evidence.allocations)

    def is_ours(loss: Loss) -> bool:
        return any(evidence.source_path(frame.path) or sites.at(frame) for frame in loss.frames)

    # A launcher's shell commands leak by design, and say nothing of the source.
    losses = [loss for log in logs for loss in log.losses if not log.child or is_ours(loss)]
    foreign = sum(len(log.losses) for log in logs) - len(losses)
    rows = []
    lines = []
    for loss in sorted(losses, key=lambda loss: -loss.size):
        if site := sites.under(loss.frames):
            path, line, function, api, verdict = site.path, site.line, site.function, site.api, str(site.verdict)
            claim = f"{api} in {function}, which lifecycle.csv calls {verdict}"
        else:
            (path, line, function), api, verdict = _nearest(loss, evidence), "", ""
            claim = f"in {function or 'unnamed code'}, with no row in lifecycle.csv"
        stack = " < ".join(frame.name or "?" for frame in loss.frames)
        rows.append((loss.size, loss.blocks, path, line, function, api, verdict, stack))
        place = f"{path}:{line}  " if path else ""
        lines.append(f"  lost  {_amount([loss])}  {place}{claim}")

    incomplete = next((log.incomplete for log in logs if log.incomplete), "")
    if others := sum((log.other_errors for log in logs), Counter[str]()):
        lines.append(
            "Other errors, in the XML: " + ", ".join(f"{count} {kind}" for kind, count in sorted(others.items()))
        )
    if foreign:
        lines.append(
            f"Not counted: {counted(foreign, 'loss', 'losses')} in child processes, outside the audited source."
        )
    if incomplete:
        lines.append(f"Incomplete: {incomplete}.")
    if losses:
        lines.append(f"{run}: {_amount(losses)} definitely lost.")
    elif not incomplete:
        lines.append(f"{run}: nothing definitely lost, on the paths that this run took.")
    files = {"valgrind/lost.csv": write_table(_COLUMNS, rows)}
    files |= {f"valgrind/process-{number}.xml": log.xml for number, log in enumerate(logs, start=1)}
    observation = Observation("Run under valgrind", "\n".join(map(visible, lines)), files)
    return ReplayOutcome(observation, 1 if losses else 3 if incomplete else 0)


def _amount(losses: Sequence[Loss]) -> str:
    size, blocks = sum(loss.size for loss in losses), sum(loss.blocks for loss in losses)
    return f"{counted(size, 'byte')} in {counted(blocks, 'block')}"


def _nearest(loss: Loss, evidence: ReplayedEvidence) -> tuple[str, int, str]:
    """The innermost frame in the audited source, or else the allocator's caller."""
    for frame in loss.frames:
        if path := evidence.source_path(frame.path):
            return path, frame.line, frame.name
    return "", 0, next((frame.name for frame in loss.frames if frame.name not in _ALLOCATOR_FRAMES), "")
