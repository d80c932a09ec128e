"""Reads the spans of a Chrome trace. Its times are in microseconds, whatever unit it asks to be shown in."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from valhalla_audit.model.text import counted
from valhalla_audit.pack.heat.timings import LONGEST_TIME, Kind, ProfileError, Timing, operator_of

_KINDS: dict[str, Kind] = {
    "": "operator",
    "cpu_op": "operator",
    "operator": "operator",
    "kernel": "kernel",
    "python_function": "python",
}
_STEP_MARK = re.compile(r"ProfilerStep#\d+")


class _Label(Struct):
    name: object = None


class _Event(Struct, gc=False):
    ph: str = ""
    name: str = ""
    cat: str | None = None
    ts: float | None = None
    dur: float | None = None
    pid: str | int | None = None
    tid: str | int | None = None
    args: msgspec.Raw = msgspec.Raw(b"{}")


class _Trace(Struct, rename="camel"):
    trace_events: list[_Event]


def read_chrome_trace(text: bytes) -> tuple[list[Timing], str]:
    """The spans' timings, and how they were read."""
    body = text.strip()
    if body.startswith(b"[") and not body.endswith(b"]"):  # the format lets a tracer that was killed leave it open
        text = body.removesuffix(b",") + b"]"
    try:
        trace = msgspec.json.decode(text, type=_Trace | list[_Event], strict=False)
        events = trace if isinstance(trace, list) else trace.trace_events
        labels = (event for event in events if event.ph == "M" and event.name == "process_name")
        processes = {event.pid: str(msgspec.json.decode(event.args, type=_Label).name) for event in labels}
    except (msgspec.DecodeError, RecursionError) as error:
        raise ProfileError(f"it is not a whole Chrome trace ({error})") from None
    threads: dict[tuple[Kind, str | int | None, str | int | None], list[tuple[float, float, str]]] = defaultdict(list)
    others = 0
    for event, start, length in _spans(events):
        kind = _KINDS.get((event.cat or "").lower())
        if kind and event.name and not _STEP_MARK.fullmatch(event.name):
            threads[kind, event.pid, event.tid].append((start, length, event.name))
        else:
            others += 1
    timings = [
        timing
        for (kind, pid, _), spans in threads.items()
        for timing in _nested(spans, kind, processes.get(pid, pid if isinstance(pid, str) else ""))
    ]
    reading = f"a Chrome trace with {counted(sum(map(len, threads.values())), 'span')} of operators, kernels or Python"
    return timings, reading + (f"; {counted(others, 'other span')} left out" if others else "")


def _spans(events: list[_Event]) -> Iterator[tuple[_Event, float, float]]:
    """Complete events, and pairs of a beginning and an end, each with its start and length."""
    begun: dict[tuple[object, object], list[tuple[_Event, float]]] = defaultdict(list)
    for event in events:
        if event.ts is None or not abs(event.ts) < LONGEST_TIME:
            continue
        if event.ph == "X" and event.dur is not None and 0 <= event.dur < LONGEST_TIME:
            yield event, event.ts, event.dur
        elif event.ph == "B":
            begun[event.pid, event.tid].append((event, event.ts))
        elif event.ph == "E" and begun[event.pid, event.tid]:
            beginning, start = begun[event.pid, event.tid].pop()
            yield beginning, start, max(0.0, event.ts - start)


def _nested(spans: list[tuple[float, float, str]], kind: Kind, process: str) -> Iterator[Timing]:
    """The spans of one thread. Time within a span is not its parent's own, and recursion is counted once."""
    timings: dict[str, Timing] = {}
    stack: list[tuple[float, Timing]] = []
    depth: Counter[str] = Counter()
    for start, length, name in sorted(spans, key=lambda span: (span[0], -span[1])):
        name = operator_of(name) if kind == "operator" else name
        # By its middle, because rounding lets a span stick out of its parent or into the one before.
        while stack and stack[-1][0] <= start + length / 2:
            depth[stack.pop()[1].name] -= 1
        if name not in timings:
            timings[name] = Timing(name=name, kind=kind, process=process, calls=0, total=0, own=0)
        timing = timings[name]
        timing.calls += 1
        timing.own += length
        timing.total += 0 if depth[name] else length
        if stack:
            stack[-1][1].own -= length
        depth[name] += 1
        stack.append((start + length, timing))
    for timing in timings.values():
        timing.own = max(0.0, timing.own)
        yield timing
