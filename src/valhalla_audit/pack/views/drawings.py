"""The chains as DOT: one drawing of each, and an overview of all."""

import re
from collections.abc import Iterator, Sequence

from valhalla_audit.chains.fold import STORY_NODES
from valhalla_audit.model.chain import Chain
from valhalla_audit.pack.chain_drawing import draw_chains
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.drawing import to_dot
from valhalla_audit.pack.foldings import foldings_of

_OVERVIEW_NODES = 180
_FEWEST_NODES = 8
_NAME_WIDTH = 80
_WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    chains, foldings = context.result.chains, foldings_of(context)
    share = min(STORY_NODES, max(_FEWEST_NODES, _OVERVIEW_NODES // max(1, len(chains))))
    yield "evidence/call_chain.dot", to_dot(draw_chains([folding.to(share) for folding in foldings])).encode()
    for name, folding in zip(_file_names(chains), foldings, strict=True):
        yield f"evidence/chains/{name}.dot", to_dot(draw_chains([folding.to()])).encode()


def _file_names(chains: Sequence[Chain]) -> Iterator[str]:
    """Names that every file system takes, and tells apart: `Conv2d` and `Conv2D` are one file on most laptops."""
    taken = set()
    for chain in chains:
        stem = re.sub(r"[^\w.-]+", "_", chain.entry.replace("::", "."), flags=re.ASCII)[-_NAME_WIDTH:].strip(".-")
        stem = f"_{stem}" if not stem or _WINDOWS_DEVICE.match(stem) else stem
        stem += "" if chain.direction == "forward" else f"-{chain.direction}"
        name, number = stem, 1
        while name.lower() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.lower())
        yield name
