"""Folded chains as drawings: Python blue, glue and registries green, C++ red."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from valhalla_audit.chains.fold import Link, Story, short_name
from valhalla_audit.model.chain import Node, Stop
from valhalla_audit.model.text import counted, shortened
from valhalla_audit.pack.drawing import AMBER, BLUE, GREEN, RED, Arrow, Box, Drawing

_COLOURS = {"python": BLUE, "glue": GREEN, "registry": GREEN, "cpp": RED, "kernel": RED}
_LEGEND = ((BLUE, "Python"), (GREEN, "glue and registries"), (RED, "C++ (kernels heavy)"), (AMBER, "the trail stops"))
_STROKES = "Solid: exact. Dashed: possible, one of several chosen at run time. Dotted: through folded calls."
_WIDTH = 36
_TIERS = 3
_STOPS_DRAWN = 8


def draw_chains(stories: Sequence[Story]) -> Drawing:
    """Chains share no box: a function that two entries reach may call different targets under each."""
    sideways = len(stories) != 1 or _is_bushy(stories[0])
    boxes = []
    arrows = []
    for number, story in enumerate(stories):
        ids = {node.id: f"{number}:{node.id}" for node in story.nodes}
        boxes += [_box(ids[node.id], node, story.below.get(node.id, 0)) for node in story.nodes]
        drops = {} if sideways else _drops(story)
        for link in story.links:
            ends = (ids[link.near], ids[link.far])
            source, target = ends[::-1] if story.chain.direction == "callers" else ends
            arrows.append(_arrow(source, target, link, 0 if link.again else drops.get(link.far, 0)))
        for source, stops in _dead_ends(story)[: max(1, _STOPS_DRAWN // len(stories))]:
            boxes.append(_stop_box(f"stops of {ids[source]}", stops))
            arrows.append(Arrow(ids[source], boxes[-1].id, stroke="dashed"))
    return Drawing(
        title=_title(stories),
        boxes=boxes,
        arrows=arrows,
        legend=_LEGEND,
        notes=list(_notes(stories)),
        direction="LR" if sideways else "TB",
    )


def _box(key: str, node: Node, below: int) -> Box:
    folder, _, file = node.path.rpartition("/")
    short = len(node.path) <= _WIDTH
    lines = [f"{node.path if short else file}:{node.line}", *(() if short else _wrapped(folder))]
    if node.condition:
        lines.append(f"#if {shortened(node.condition, _WIDTH)}")
    if remarks := [remark for remark in (shortened(node.note, _WIDTH), below and f"+{below} folded") if remark]:
        lines.append(", ".join(remarks))
    title = short_name(node) + (f" [{node.backend}]" if node.backend else "")
    return Box(
        key, title, tuple(lines), _COLOURS[node.role], node.role == "kernel", f"{node.name} at {node.path}:{node.line}"
    )


def _wrapped(folder: str) -> list[str]:
    lines = ["in "]
    for part in folder.split("/"):
        if len(lines[-1]) + len(part) > _WIDTH and lines != ["in "]:
            lines.append("")
        lines[-1] += f"{part}/"
    return lines if folder else []


def _is_bushy(story: Story) -> bool:
    """Boxes are wide, so many ends and few steps fit a page better from left to right."""
    depths: dict[str, int] = {}
    shown = {node.id for node in story.nodes}
    for node, parent in story.parents.items():
        depths[node] = depths.get(parent, 0) + (node in shown)
    ends = shown - {link.near for link in story.links if not link.again}
    return len(ends) > 2 * max(depths.values())


def _drops(story: Story) -> dict[str, int]:
    """Ranks by which to lower a node. Many short branches side by side would make a drawing too wide to read."""
    children = defaultdict(list)
    for link in story.links:
        if not link.again:
            children[link.near].append(link.far)

    def is_short(node: str) -> bool:
        return len(children.get(node, ())) < 2 and not any(child in children for child in children.get(node, ()))

    rows = (list(filter(is_short, siblings)) for siblings in children.values() if len(siblings) > 2)
    return {node: 2 * (position % _TIERS) for row in rows for position, node in enumerate(row)}


def _arrow(source: str, target: str, link: Link, drop: int) -> Arrow:
    words = [f"through {len(link.skipped)}"] if link.skipped else []
    if link.edges[-1].kind == "generated":
        words.append("generated")
    if link.condition and not link.again:
        words.append(f"#if {shortened(link.condition, 30)}")
    edge = link.edges[0]
    return Arrow(
        source,
        target,
        ", ".join(words),
        "dotted" if link.skipped else "dashed" if link.possible else "solid",
        faint=link.again,
        length=1 + drop,
        tooltip=f"{edge.kind} at {edge.path}:{edge.line}",
    )


def _dead_ends(story: Story) -> list[tuple[str, list[Stop]]]:
    """The stops of shown nodes that lead nowhere else: there the reader asks why the drawing ends."""
    ends = {node.id for node in story.nodes} - {link.near for link in story.links}
    groups: dict[str, list[Stop]] = defaultdict(list)
    for stop in story.stops:
        if stop.source in ends and (stop.source not in story.below or stop.source in story.dispatchers):
            groups[stop.source].append(stop)
    return sorted(groups.items(), key=lambda group: all(stop.reason == "external" for stop in group[1]))


def _stop_box(key: str, stops: list[Stop]) -> Box:
    stop = stops[0]
    lines = [f"{stop.path.rpartition('/')[2]}:{stop.line}"]
    lines += textwrap.wrap(f"{stop.reason}: {stop.detail}" if stop.detail else stop.reason, _WIDTH, max_lines=4)
    if len(stops) > 1:
        lines.append(f"and {counted(len(stops) - 1, 'more stop')}")
    return Box(key, shortened(stop.name, _WIDTH), tuple(lines), AMBER, tooltip=stop.detail)


def _title(stories: Sequence[Story]) -> str:
    if len(stories) != 1:
        return counted(len(stories), "entry", "entries") if stories else "No entry was traced"
    chain = stories[0].chain
    return {"forward": "{}", "backward": "{}, backward", "callers": "Callers of {}"}[chain.direction].format(
        chain.entry
    )


def _notes(stories: Sequence[Story]) -> Iterator[str]:
    yield _STROKES
    if hidden := sum(story.hidden for story in stories):
        yield f"{counted(hidden, 'node')} folded. Open them with valhalla trace NAME, and --all or --to NAME."
    if any(story.chain.truncated for story in stories):
        yield "The search stopped at its limit: there is more."
