"""Folded chains as drawings: Python blue, glue and registries green, C++ red."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from valhalla_audit.chains.fold import Link, Story, short_name
from valhalla_audit.model.chain import Node, Stop
from valhalla_audit.model.text import counted, shortened
from valhalla_audit.pack.drawing import AMBER, BLUE, GREEN, RED, Arrow, Box, Drawing

_COLOURS = {"python": BLUE, "glue": GREEN, "registry": GREEN, "cpp": RED, "kernel": RED}
_LEGEND = ((BLUE, "Python"), (GREEN, "glue and registries"), (RED, "C++ (kernels heavy)"), (AMBER, "the trail stops"))
_STROKES = "Solid: exact. Dashed: possible, one of several chosen at run time. Dotted: through folded calls."
_PATH_WIDTH = 48
_STOPS_DRAWN = 8


def draw_chains(stories: Sequence[Story]) -> Drawing:
    """Chains share no box: a function that two entries reach may call different targets under each."""
    boxes = []
    arrows = []
    for number, story in enumerate(stories):
        ids = {node.id: f"{number}:{node.id}" for node in story.nodes}
        boxes += [_box(ids[node.id], node, story.below.get(node.id, 0)) for node in story.nodes]
        for link in story.links:
            ends = (ids[link.near], ids[link.far])
            source, target = ends[::-1] if story.chain.direction == "callers" else ends
            arrows.append(_arrow(source, target, link))
        for source, stops in _dead_ends(story)[: max(1, _STOPS_DRAWN // len(stories))]:
            boxes.append(_stop_box(f"stops of {ids[source]}", stops))
            arrows.append(Arrow(ids[source], boxes[-1].id, stroke="dashed"))
    return Drawing(
        title=_title(stories),
        boxes=boxes,
        arrows=arrows,
        legend=_LEGEND,
        notes=list(_notes(stories)),
        direction="LR" if len(stories) > 1 else "TB",
    )


def _box(key: str, node: Node, below: int) -> Box:
    lines = [*_place_lines(node.path, node.line)]
    if node.condition:
        lines.append(f"#if {shortened(node.condition, _PATH_WIDTH)}")
    if node.note:
        lines.append(shortened(node.note, _PATH_WIDTH))
    if below:
        lines.append(f"+{below} folded")
    title = short_name(node) + (f" [{node.backend}]" if node.backend else "")
    return Box(key, title, tuple(lines), _COLOURS[node.role], node.role == "kernel", node.name)


def _place_lines(path: str, line: int) -> list[str]:
    folder, _, file = path.rpartition("/")
    return [f"{path}:{line}"] if len(path) <= _PATH_WIDTH or not folder else [f"{folder}/", f"{file}:{line}"]


def _arrow(source: str, target: str, link: Link) -> Arrow:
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
        tooltip=f"{edge.kind} at {edge.path}:{edge.line}",
    )


def _dead_ends(story: Story) -> list[tuple[str, list[Stop]]]:
    """The stops of shown nodes that lead nowhere else: there the reader asks why the drawing ends."""
    ends = {node.id for node in story.nodes} - {link.near for link in story.links} - story.below.keys()
    groups: dict[str, list[Stop]] = defaultdict(list)
    for stop in story.stops:
        if stop.source in ends:
            groups[stop.source].append(stop)
    return sorted(groups.items(), key=lambda group: all(stop.reason == "external" for stop in group[1]))


def _stop_box(key: str, stops: list[Stop]) -> Box:
    stop = stops[0]
    lines = [stop.reason + (f": {shortened(stop.detail, _PATH_WIDTH)}" if stop.detail else "")]
    lines.append(f"{stop.path.rpartition('/')[2]}:{stop.line}")
    if len(stops) > 1:
        lines.append(f"and {counted(len(stops) - 1, 'more stop')}")
    return Box(key, shortened(stop.name, _PATH_WIDTH), tuple(lines), AMBER, tooltip=stop.detail)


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
