"""Small trees written as one string, with markers beside the code that say what is expected.

    --- app.py
    def main():
        used()
    def used(): ...    # reaches
    def unused(): ...

`check_trace` demands that the lines marked `reaches` are exactly the lines of the nodes under the entry.
"""

import re
import textwrap
from contextlib import contextmanager

from git_checkout import write
from typer.testing import CliRunner

from valhalla_audit.cli.app import build
from valhalla_audit.model.errors import ValhallaError
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.pipeline.trace import run_trace
from valhalla_audit.templates.plan import Request


def files_of(sketch):
    parts = re.split(r"^--- (.+)\n", textwrap.dedent(sketch).lstrip("\n"), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def marked(sketch, marker):
    """The text after `// marker` or `# marker`, and any colon, for each (path, line) that has one."""
    pattern = re.compile(rf"(?://|#) {marker}\b:? *(.*)")
    return {
        (path, number): found[1].strip()
        for path, text in files_of(sketch).items()
        for number, line in enumerate(text.split("\n"), 1)
        if (found := pattern.search(line))
    }


@contextmanager
def project(folder, sketch, **request):
    write(folder, files_of(sketch))
    with open_project(folder, Request(**request)) as opened:
        yield opened


def audit(folder, sketch, **request):
    with project(folder, sketch, **request) as opened:
        return run_audit(opened)


def trace(folder, sketch, name, request=None, **options):
    with project(folder, sketch, **(request or {})) as opened:
        return run_trace(opened, name, **options).chain


def check_trace(folder, sketch, name, request=None, **options):
    chain = trace(folder, sketch, name, request, **options)
    entry, expected = (chain.nodes[0].path, chain.nodes[0].line), set(marked(sketch, "reaches"))
    reached = {(node.path, node.line) for node in chain.nodes[1:]} - {entry}
    assert reached == expected - {entry}, f"missed {expected - reached}, extra {reached - expected}, {chain.stops}"
    return chain


def edges(chain):
    """Each edge by the names of its ends."""
    names = {node.id: node.name for node in chain.nodes}
    return {(names[edge.source], names[edge.target]): edge for edge in chain.edges}


def run(*arguments):
    """Run a command in this process. An error's sentence is in `.exception`, and its code in `.exit_code`."""
    result = CliRunner().invoke(build(), list(map(str, arguments)))
    if isinstance(result.exception, ValhallaError):
        result.exit_code = result.exception.exit_code
    elif result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return result
