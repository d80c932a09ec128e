"""A page's content as the compact data that `assets/data.js` reads.

It comes in named parts, and the page decodes each only when it is first needed. Each file, symbol, call site and stop,
and each value of a column, is written once and named by its number.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import Any

from valhalla_audit.chains.fold import short_name
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Edge, Node
from valhalla_audit.model.mounts import prefix_of
from valhalla_audit.model.reach import Paths
from valhalla_audit.pack.anchors import place_fields
from valhalla_audit.pack.links import Links
from valhalla_audit.pack.page.content import Figure, Page
from valhalla_audit.pack.page.excerpts import fitted_excerpts
from valhalla_audit.pack.page.table import PageTable

Reader = Callable[[str], bytes]
_Place = tuple[int, int] | None  # a file's number and a line


def payload(page: Page, links: Links, read: Reader) -> dict[str, object]:
    writer, chains = _Writer(), [figure.story.chain for figure in page.figures]
    parts: dict[str, object] = {
        "page": {
            "chains": [(chain.entry, chain.direction) for chain in chains],
            "tables": [(table.id, table.title) for table in page.tables if table.rows],
            "roots": [(prefix_of(name), each.root) for name, each in (*links.mounts.items(), ("", links))],
            "scope": page.scope,
            "options": page.options,
        },
        **{f"chain {number}": writer.chain(figure) for number, figure in enumerate(page.figures)},
        **{f"table {table.id}": writer.table(table) for table in page.tables if table.rows},
        "paths": writer.paths(page.paths),
    }
    files = list(map(str, writer.files))
    cited = {files[number]: lines - {0} for number, lines in sorted(writer.cited.items()) if any(lines)}
    context, excerpts = fitted_excerpts(cited, read)
    return parts | {
        "symbols": list(writer.symbols),
        "callSites": list(writer.call_sites),
        "stops": list(writer.stops),
        "folders": _texts(path[: path.rfind("/") + 1] for path in files),
        "files": [path.rpartition("/")[2] for path in files],
        "unlinked": _texts(map(links.why_none, files)),
        "context": context,
        "excerpts": {writer.files[path]: each for path, each in excerpts.items()},
    }


def _numbering() -> defaultdict[Hashable, int]:
    return defaultdict(count().__next__)


class _Writer:
    def __init__(self) -> None:
        self.cited: defaultdict[int, set[int]] = defaultdict(set)
        self.files = _numbering()
        self.symbols = _numbering()
        self.call_sites = _numbering()
        self.stops = _numbering()

    def place(self, path: str, line: int) -> _Place:
        if not path:
            return None
        file = self.files[path]
        self.cited[file].add(line)
        return file, line

    def steps(self, steps: Sequence[Step]) -> tuple[tuple[_Place, str], ...]:
        return tuple((self.place(step.path, step.line), step.note) for step in steps) if steps else ()

    def symbol(self, node: Node) -> int:
        name, place = node.name, self.place(node.path, node.line)
        title = len(name) - len(short_name(node))  # where it starts in the name
        return self.symbols[
            name, title, node.role, place, node.end_line, node.condition, node.backend, node.note, node.dtypes
        ]

    def call_site(self, edge: Edge) -> int:
        place = self.place(edge.path, edge.line)
        return self.call_sites[edge.kind, edge.confidence, place, edge.condition, self.steps(edge.via)]

    def chain(self, figure: Figure) -> dict[str, object]:
        story, chain = figure.story, figure.story.chain
        numbers = {node.id: number for number, node in enumerate(chain.nodes)}
        stops = []
        for stop in chain.stops:
            halt = (stop.name, stop.reason, self.place(stop.path, stop.line), stop.detail, self.steps(stop.candidates))
            stops.append((numbers[stop.source], self.stops[halt]))
        return {
            "truncated": chain.truncated,
            "nodes": [(self.symbol(node), numbers.get(story.parents.get(node.id, ""), -1)) for node in chain.nodes],
            "edges": [(numbers[edge.source], numbers[edge.target], self.call_site(edge)) for edge in chain.edges],
            "stops": stops,
            "raises": [
                (numbers[each.source], each.thrown, each.python, self.place(each.path, each.line))
                for each in chain.raises
            ],
            "shown": [numbers[node.id] for node in story.nodes],
            "heat": {numbers[node]: heat for node, heat in figure.heat.items()},
        }

    def paths(self, paths: Paths) -> dict[str, object]:
        return {
            "nodes": list(map(self.symbol, paths.nodes)),
            "edges": list(map(self.call_site, paths.edges)),
            "contexts": paths.contexts,
            "starts": sorted(paths.starts.items()),
        }

    def table(self, table: PageTable) -> dict[str, object]:
        own = table.rows[0].__struct_fields__
        lines = dict(place_fields(own))
        names = [name for name in dict.fromkeys((*own, *table.computed)) if name not in lines.values()]
        fields = [
            {
                "name": name,
                "label": _label(name),
                "link": table.links.get(name),
                "marks": table.marks.get(name),
                **self.column(table, name, lines.get(name, "")),
            }
            for name in names
            if name not in table.without
        ]
        roles = {"columns": table.columns, "filters": table.filters, "names": table.naming, "key": table.keyed_by}
        return {"size": len(table.rows), "fields": fields, **roles}

    def column(self, table: PageTable, name: str, line_field: str) -> dict[str, object]:
        values = table.values(name)
        if line_field or name == "path":
            lines = table.values(line_field) if line_field else [0] * len(values)
            return {"kind": "place", "cells": list(map(self.place, values, lines))}
        kinds = set(map(type, values)) - {type(None)}
        if kinds and kinds <= {int, float}:
            return {"kind": "number", "cells": values}
        if not kinds & {tuple, list}:
            return {"kind": "text", **_texts(values if set(map(type, values)) == {str} else map(_text, values))}
        if any(isinstance(value[0], Step) for value in values if value):
            return {"kind": "steps", "cells": list(map(self.steps, values))}
        numbers = _numbering()
        return {"kind": "list", "cells": [[numbers[item] for item in value] for value in values], "values": [*numbers]}


def _texts(texts: Iterable[str]) -> dict[str, object]:
    numbers = _numbering()
    return {"cells": list(map(numbers.__getitem__, texts)), "values": list(numbers)}


def _text(value: Any) -> str:
    return "" if value is None else ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _label(field: str) -> str:
    label = "Place" if field == "path" else field.removesuffix("_path").replace("_", " ").capitalize()
    label = label.replace("Backend", "Back end").replace("Dtypes", "Element types")
    return re.sub(r"\b[Aa]pi(?=s?\b)", "API", label)
