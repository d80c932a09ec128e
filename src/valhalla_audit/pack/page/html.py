"""Puts a page's content, style and script into one file."""

import base64
import codecs
import hashlib
import json
from importlib import resources

import msgspec

from valhalla_audit.model.text import visible
from valhalla_audit.pack.links import Links
from valhalla_audit.pack.page.content import Page
from valhalla_audit.pack.page.payload import Reader, payload
from valhalla_audit.pack.page.words import Verbatim, ViewLink, with_code

_DATA = "<data>"  # where the data goes. It is too large to pass through the template, which escapes every other `<`
_AS_JSON = "valhalla.json"
_STYLES = ("base", "overview", "table", "panel", "figure")
_SCRIPTS = (
    *("dom", "data", "address", "rows", "paths"),  # what the page knows
    *("panel", "excerpt", "routes", "details", "cells", "filters", "table", "search"),  # tables and their details
    *("layout", "viewport", "chain", "folding", "drawing", "figure"),  # chains
    "tabs",
)


def to_html(page: Page, links: Links, read: Reader) -> bytes:
    """`read` gives the text of a file that the page cites."""
    import jinja2
    from markupsafe import Markup

    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    data = [b"\n%b\t%b" % (name.encode(), _encoded(part)) for name, part in payload(page, links, read).items()]
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters["with_code"] = with_code
    environment.tests |= {
        "code": lambda word: isinstance(word, Verbatim),
        "link": lambda word: isinstance(word, ViewLink),
    }
    text = environment.from_string(_asset("page.html")).render(
        page=page,
        policy=f"default-src 'none'; base-uri 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}",
        style=Markup(style),
        script=Markup(script),
        data=Markup(_DATA),
    )
    before, _, after = text.partition(_DATA)
    return b"".join([before.encode(), *data, after.encode()])


def _encoded(part: object) -> bytes:
    """With no `<` in it, nothing in the data can end its element. A browser reads plain ASCII twice as fast."""
    text = msgspec.json.encode(part).replace(b"<", b"\\u003c")
    return text if text.isascii() else text.decode().encode("ascii", _AS_JSON)


def _as_json(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(_AS_JSON, _as_json)


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
