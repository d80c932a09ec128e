"""The subjects' chains, and the allocation sites that a reader should see first, as one drawing."""

from itertools import pairwise

from valhalla_audit.flow.outside import HOST_FAMILIES
from valhalla_audit.model.lifecycle import LEAKS, Allocation, Episode, Lifecycle
from valhalla_audit.model.text import counted
from valhalla_audit.pack.drawing import AMBER, BLUE, GREEN, GREY, RED, Arrow, Box, Drawing

MAX_SITES = 60

_LEGEND = ((BLUE, "a subject's chain"), (GREEN, "accounted for"), (RED, "leaks"), (AMBER, "unknown"), (GREY, "release"))


def draw_lifecycle(lifecycle: Lifecycle) -> Drawing:
    boxes: list[Box] = []
    arrows: list[Arrow] = []
    for episode in lifecycle.episodes:
        chain = _chain(episode)
        boxes += chain
        arrows += [Arrow(a.id, b.id, "" if a is not chain[0] else episode.stage) for a, b in pairwise(chain)]
    rows = sorted(lifecycle.allocations, key=lambda row: (row.family in HOST_FAMILIES, row.verdict not in LEAKS))
    for row in rows[:MAX_SITES]:
        chain = _site(row)
        boxes += chain
        arrows += [Arrow(a.id, b.id, stroke="dashed" if row.verdict in LEAKS else "solid") for a, b in pairwise(chain)]
    hidden = len(rows) - MAX_SITES
    return Drawing(
        title="Memory lifecycle, read from the source",
        boxes=list({box.id: box for box in boxes}.values()),
        arrows=list(dict.fromkeys(arrows)),
        legend=_LEGEND,
        notes=[f"Device memory and leaks come first. lifecycle.csv has {counted(hidden, 'more site')}."] * (hidden > 0),
        direction="LR",
    )


def _chain(episode: Episode) -> list[Box]:
    """Each box is named for what its step reaches, which is the last word of the step's note."""
    places = ((step.note.rpartition(" ")[2], f"{step.path}:{step.line}") for step in episode.steps)
    steps = [Box(f"{episode.subject} {name}", name, (place,), BLUE) for name, place in places]
    return [Box(f"subject {episode.subject}", episode.subject, (), BLUE, heavy=True), *steps]


def _site(row: Allocation) -> list[Box]:
    colour = RED if row.verdict in LEAKS else AMBER if row.verdict == "unknown" else GREEN
    place = f"{row.path}:{row.line}"
    chain = [Box(f"{place} {row.api}", f"{row.api}: {row.verdict}", (row.function, place), colour)]
    if "::" in row.owner:
        chain.append(Box(f"owner {row.owner}", row.owner, (), GREY))
    if row.release_line:
        place = f"{row.release_path}:{row.release_line}"
        chain.append(Box(f"release {place}", row.release_api, (place,), GREY))
    return chain
