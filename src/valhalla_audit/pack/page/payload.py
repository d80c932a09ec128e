"""A page's chains and tables, as the compact data that `assets/data.js` reads.

Chains repeat one another, so each file, symbol, hop and stop is written once and named by its number.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count

from msgspec import Struct

from valhalla_audit.chains.fold import short_name
from valhalla_audit.model.anchors import Step
from valhalla_audit.pack.anchors import place_fields
from valhalla_audit.pack.links import Links
from valhalla_audit.pack.page.content import Figure, Page, Table

Excerpts = Callable[[str, int], str]
_EXCERPT_WIDTH = 400


def payload(page: Page, links: Links, excerpt: Excerpts) -> dict[str, object]:
    writer = _Writer()
    chains = [writer.chain(figure) for figure in page.figures]
    tables = [writer.table(table) for table in page.tables if table.rows]
    files = _numbering()
    places = [(files[path], line, excerpt(path, line)[:_EXCERPT_WIDTH]) for path, line in writer.places]
    return {
        "linkRoot": links.root,
        "files": [(path, links.to_file(path).removeprefix(links.root)) for path in map(str, files)],
        "places": places,
        "symbols": list(writer.symbols),
        "hops": list(writer.hops),
        "stops": list(writer.stops),
        "chains": chains,
        "tables": tables,
    }


def _numbering() -> defaultdict[Hashable, int]:
    return defaultdict(count().__next__)


class _Writer:
    def __init__(self) -> None:
        self.places: defaultdict[tuple[str, int], int] = defaultdict(count().__next__)
        self.symbols = _numbering()
        self.hops = _numbering()
        self.stops = _numbering()

    def chain(self, figure: Figure) -> dict[str, object]:
        story, chain, places = figure.story, figure.story.chain, self.places
        numbers = {node.id: number for number, node in enumerate(chain.nodes)}
        nodes = []
        for node in chain.nodes:
            place = places[node.path, node.line]
            symbol = (node.name, short_name(node), node.role, place, node.condition, node.backend, node.note)
            nodes.append((self.symbols[symbol], numbers.get(story.parents.get(node.id, ""), -1)))
        edges = []
        for edge in chain.edges:
            hop = (edge.kind, edge.confidence, places[edge.path, edge.line], edge.condition, self.steps(edge.via))
            edges.append((numbers[edge.source], numbers[edge.target], self.hops[hop]))
        stops = []
        for stop in chain.stops:
            halt = (stop.name, stop.reason, places[stop.path, stop.line], stop.detail, self.steps(stop.candidates))
            stops.append((numbers[stop.source], self.stops[halt]))
        return {
            "entry": chain.entry,
            "direction": chain.direction,
            "truncated": chain.truncated,
            "nodes": nodes,
            "edges": edges,
            "stops": stops,
            "raises": [
                (numbers[each.source], each.thrown, each.python, places[each.path, each.line]) for each in chain.raises
            ],
            "shown": [numbers[node.id] for node in story.nodes],
            "heat": {numbers[node]: heat for node, heat in figure.heat.items()},
        }

    def steps(self, steps: Iterable[Step]) -> tuple[tuple[int, str], ...]:
        return tuple((self.places[step.path, step.line], step.note) for step in steps) if steps else ()

    def table(self, table: Table) -> dict[str, object]:
        fields = table.rows[0].__struct_fields__
        lines = dict(place_fields(fields))
        names = [name for name in fields if name not in (*lines.values(), *table.without)]
        columns = [self.column(table.rows, name, lines.get(name, "")) for name in names]
        return {
            "id": table.title.lower(),
            "fields": [(_label(name), kind) for name, (kind, _) in zip(names, columns, strict=True)],
            "columns": [names.index(name) for name in table.columns],
            "filters": [names.index(name) for name in table.filters],
            "rows": list(zip(*(cells for _, cells in columns), strict=True)),
        }

    def column(self, rows: Sequence[Struct], name: str, line_field: str) -> tuple[str, Sequence[object]]:
        values = [getattr(row, name) for row in rows]
        if line_field:
            places = zip(values, (getattr(row, line_field) for row in rows), strict=True)
            return "place", [self.places[place] if place[0] else None for place in places]
        sample = next((value for value in values if value), values[0])
        if isinstance(sample, bool):
            return "text", ["yes" if value else "no" for value in values]
        if isinstance(sample, int | float):
            return "number", values
        if not isinstance(sample, tuple | list):
            return "text", values
        if sample and isinstance(sample[0], Step):
            return "steps", [self.steps(value) for value in values]
        return "text", [", ".join(map(str, value)) for value in values]


def _label(field: str) -> str:
    label = "Place" if field == "path" else field.removesuffix("_path").replace("_", " ").capitalize()
    return re.sub(r"\b[Aa]pi(?=s?\b)", "API", label)
