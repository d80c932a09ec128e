"""Small reports, and what their tests ask of a page."""

from msgspec.structs import replace
from sketch import context_of

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.views import report
from valhalla_audit.templates.plan import Plan

COMMIT = "ab" * 20
LINKED = Plan(link_base="https://github.com/acme/slab")
PHONE = {"viewport": {"width": 360, "height": 640}}
LEAK = Finding(
    rule="leak",
    verdict="violated",
    severity="error",
    confidence="high",
    message="the `buffer` is lost",
    path="src/core.cc",
    line=7,
    fingerprint="f1",
    steps=(Step("src/core.cc", 9, "returns early"),),
)
ROWS = "section:not([hidden]) .rows tbody tr"
SEARCH = "section:not([hidden]) .tools input[type=search]"


def page_of(folder, files=None, plan=LINKED, **fields):
    return drawn(context_of(folder / "source", files, plan, **{"revision": Revision(commit=COMMIT), **fields}))


def drawn(context):
    ((_, page),) = report.files(context)
    return page


def many_findings(count):
    """Of three rules in turn, each on a line of its own."""
    rules = ("leak", "race", "cast")
    return [
        replace(LEAK, rule=rules[n % 3], message=f"fault {n} {'is long ' * 12}", line=n + 1, fingerprint=f"f{n}")
        for n in range(count)
    ]


def column(page, number=1):
    return page.locator(f"{ROWS} td:nth-child({number})").all_inner_texts()


def status(page):
    return page.inner_text("section:not([hidden]) [role=status]")


def cited(page):
    return page.locator("#panel mark:visible").all_inner_texts()


def open_tab(page, tab):
    page.click(f"nav [data-tab={tab}]")


def visit(page, address):
    """As if the address were pasted."""
    page.goto(f"{page.url.partition('#')[0]}#{address}")


def lies_within(page, inner, outer):
    """Whether there is something that `inner` selects, and all of it is within the box of `outer`."""
    script = """(all, outer) => {
      const frame = document.querySelector(outer).getBoundingClientRect();
      const fits = (box) => box.left >= frame.left - 1 && box.right <= frame.right + 1
        && box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1;
      return all.length > 0 && all.every((each) => fits(each.getBoundingClientRect()));
    }"""
    return page.eval_on_selector_all(inner, script, outer)
