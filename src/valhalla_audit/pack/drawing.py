"""Boxes and arrows, written as DOT. Whatever their text holds, it stays text."""

import html
import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from valhalla_audit.model.text import shortened, visible

Stroke = Literal["solid", "dashed", "dotted"]
_TITLE_WIDTH = 32
_LINE_WIDTH = 160  # Graphviz refuses a label past 16 kB


class Colour(Struct, frozen=True):
    fill: str
    border: str


BLUE = Colour("#dbeafe", "#1d4ed8")
GREEN = Colour("#dcfce7", "#15803d")
RED = Colour("#fee2e2", "#b91c1c")
AMBER = Colour("#fef3c7", "#b45309")
GREY = Colour("#f3f4f6", "#6b7280")


class Box(Struct, frozen=True):
    """A bold title over its lines, all but the first in small print. `id` is any text that no other box has."""

    id: str
    title: str
    lines: tuple[str, ...]
    colour: Colour
    heavy: bool = False
    tooltip: str = ""


class Arrow(Struct, frozen=True):
    source: str
    target: str
    label: str = ""
    stroke: Stroke = "solid"
    faint: bool = False  # an aside, which does not decide where boxes go
    length: int = 1  # at least so many ranks
    tooltip: str = ""


class Drawing(Struct, frozen=True, kw_only=True):
    """`legend` says what each colour means, and `notes` stand under it."""

    title: str
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    legend: Sequence[tuple[Colour, str]] = ()
    notes: Sequence[str] = ()
    direction: Literal["TB", "LR"] = "TB"


def to_dot(drawing: Drawing) -> str:
    import pydot

    graph = pydot.Dot("valhalla", graph_type="digraph", rankdir=drawing.direction, nodesep=0.2, ranksep=0.3)
    graph.set_graph_defaults(label=_heading(drawing), labelloc="t", labeljust="l", fontname="Helvetica")
    graph.set_node_defaults(shape="box", style='"rounded,filled"', fontname="Helvetica", fontsize=11, height=0.3)
    graph.set_edge_defaults(fontname="Helvetica", fontsize=9, color='"#374151"', arrowsize=0.7)
    # Graphviz reads `a::b` as a node and a port, so names never serve as ids.
    ids = {box.id: f"n{number}" for number, box in enumerate(drawing.boxes)}
    for box in drawing.boxes:
        graph.add_node(pydot.Node(ids[box.id], None, **_box_attributes(box)))
    for arrow in drawing.arrows:
        graph.add_edge(pydot.Edge(ids[arrow.source], ids[arrow.target], None, **_arrow_attributes(arrow)))
    return graph.to_string()


def _box_attributes(box: Box) -> dict[str, str]:
    fonts = ['point-size="11"', *['point-size="9" color="#4b5563"'] * len(box.lines)]
    cells = [f"<font {font}>{_markup(line)}</font>" for font, line in zip(fonts, box.lines, strict=False)]
    title = re.split("(?<=::)", box.title, maxsplit=1) if len(box.title) > _TITLE_WIDTH else [box.title]
    rows = "".join(f"<tr><td>{cell}</td></tr>" for cell in (*(f"<b>{_markup(part)}</b>" for part in title), *cells))
    attributes = {
        "label": f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>',
        "fillcolor": f'"{box.colour.fill}"',
        "color": f'"{box.colour.border}"',
        "penwidth": "2.5" if box.heavy else "",
        "tooltip": _quoted(box.tooltip),
    }
    return {name: value for name, value in attributes.items() if value}


def _arrow_attributes(arrow: Arrow) -> dict[str, str]:
    attributes = {
        "label": _quoted(arrow.label and f" {arrow.label}"),
        "style": "" if arrow.stroke == "solid" else arrow.stroke,
        "minlen": str(arrow.length) if arrow.length > 1 else "",
        "tooltip": _quoted(arrow.tooltip),
        **({"color": '"#c3c8d0"', "constraint": "false"} if arrow.faint else {}),
    }
    return {name: value for name, value in attributes.items() if value}


def _heading(drawing: Drawing) -> str:
    span = f'colspan="{len(drawing.legend) + 1}" align="left"'
    rows = [f'<td {span}><font point-size="16"><b>{_markup(drawing.title)}</b></font></td>']
    if drawing.legend:
        keys = (
            f'<td border="1" bgcolor="{colour.fill}" color="{colour.border}">{_markup(meaning)}</td>'
            for colour, meaning in drawing.legend
        )
        rows.append(f'<td align="left">Legend</td>{"".join(keys)}')
    rows += [f'<td {span}><font point-size="10">{_markup(note)}</font></td>' for note in drawing.notes]
    return f'<<table border="0" cellspacing="4">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>>'


def _escaped(text: str) -> str:
    """Graphviz expands entities and `\\N` in labels of both kinds."""
    return html.escape(shortened(visible(text), _LINE_WIDTH)).replace("\\", "\\\\")


def _markup(text: str) -> str:
    return _escaped(text).replace("]", "&#93;") or " "


def _quoted(text: str) -> str:
    return text and f'"{_escaped(text)}"'
