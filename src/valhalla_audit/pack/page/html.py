"""Puts a page's content, style and script into one file."""

import base64
import hashlib
from importlib import resources

import msgspec

from valhalla_audit.model.text import visible
from valhalla_audit.pack.links import Links
from valhalla_audit.pack.page.content import Page
from valhalla_audit.pack.page.payload import Excerpts, payload

_SCRIPTS = ("data.js", "dom.js", "panel.js", "layout.js", "viewport.js", "chain.js", "figure.js", "table.js", "tabs.js")


def to_html(page: Page, links: Links, excerpt: Excerpts) -> bytes:
    import jinja2
    from markupsafe import Markup

    style = _asset("style.css")
    script = "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    # With no `<` in it, nothing in the data can end its element.
    data = msgspec.json.encode(payload(page, links, excerpt)).decode().replace("<", "\\u003c")
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    text = environment.from_string(_asset("page.html")).render(
        page=page,
        policy=f"default-src 'none'; base-uri 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}",
        style=Markup(style),
        script=Markup(script),
        data=Markup(data),
    )
    return text.encode()


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
