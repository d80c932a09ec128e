"""The tools, served over standard input and output."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from valhalla_audit.cli.mcp import questions
from valhalla_audit.cli.mcp.questions import Asked, Opening, Question, Reply

_INSTRUCTIONS = """\
Valhalla follows calls from Python through bindings and operator registries into C++, CUDA and other kernels, from the
source alone. Use it in place of grep to cross the language border. It draws no edge that it cannot show: a `stop` says
where knowledge ends, and `possible` marks one of several targets. Edits are noticed. The first question about a large
tree can take minutes."""
_LONGEST_LINE = 2**26

Page = Annotated[int, Field(ge=1, description="Which page of a long answer.")]
Name = Annotated[str, Field(min_length=1, max_length=2000, description="A Python or C++ name, its end, or path:line.")]
Asking = Context[Any, Any]


class _Analyst:
    """The server's end of the process that answers. One that ends is started again for the next question."""

    def __init__(self, opening: Opening) -> None:
        self._opening = opening
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._asked = 0

    async def ask(self, question: Question, page: int, context: Asking) -> str:
        """A question that its client gives up on is still worked on, so that a long build is not lost."""
        async with self._turn:
            reply = await self._reply(question, page, context)
            if reply and reply.number != self._asked:  # the process ended after an earlier question
                reply = await self._reply(question, page, context)
        if reply is None:
            raise ToolError("the analysis ended without an answer, perhaps for lack of memory; ask again")
        if reply.is_error:
            raise ToolError(reply.text)
        return reply.text

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _reply(self, question: Question, page: int, context: Asking) -> Reply | None:
        process = self._process if self._process and self._process.returncode is None else await self._start()
        assert process.stdin and process.stdout
        self._asked, steps = self._asked + 1, 0
        process.stdin.write(msgspec.json.encode(Asked(self._asked, question, page)) + b"\n")
        while line := await process.stdout.readline():
            reply = msgspec.json.decode(line, type=Reply)
            if reply.total:
                steps += 1  # progress may only rise, and each stage counts from nothing
                await context.report_progress(steps, None, f"reading {reply.text}: {reply.done:,} of {reply.total:,}")
            elif reply.is_spent:
                await self.close()
                return reply
            elif reply.number == self._asked:
                return reply
        await self.close()
        return None

    async def _start(self) -> asyncio.subprocess.Process:
        # -P keeps the current folder, which may be the checkout, off Python's path.
        command, pipe = (sys.executable, "-P", "-m", "valhalla_audit.cli.mcp.analyst"), asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=_LONGEST_LINE)
        assert self._process.stdin
        self._process.stdin.write(msgspec.json.encode(self._opening) + b"\n")
        return self._process


def serve(opening: Opening) -> None:
    analyst = _Analyst(opening)

    @asynccontextmanager
    async def lifespan(_: MCPServer[None]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await analyst.close()

    server = MCPServer(
        "valhalla", instructions=_INSTRUCTIONS, version=version("valhalla-audit"), log_level="ERROR", lifespan=lifespan
    )
    tool = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False), structured_output=False)

    @tool
    async def trace(
        name: Name,
        context: Asking,
        to: Annotated[str, Field(description="Show only the paths to this name.")] = "",
        callers: Annotated[bool, Field(description="Go backwards: show what reaches the name.")] = False,
        backward: Annotated[bool, Field(description="Follow each operator's gradient.")] = False,
        backend: Annotated[str, Field(description="Keep one back end's kernels, such as cpu.")] = "",
        unfolded: Annotated[bool, Field(description="Show every node, not only the telling ones.")] = False,
        page: Page = 1,
    ) -> str:
        """Follow the calls from a name, from Python down to the kernels, or back to its callers."""
        return await analyst.ask(questions.TraceQuestion(name, to, callers, backward, backend, unfolded), page, context)

    @tool
    async def impact(
        context: Asking,
        targets: Annotated[tuple[str, ...], Field(description="Files, folders, path:line, or names.")] = (),
        base: Annotated[str, Field(description="A git revision: the lines that differ from it are targets.")] = "",
        page: Page = 1,
    ) -> str:
        """Say which public Python APIs a file, a function, a macro or a change can affect, and what could hide more."""
        return await analyst.ask(questions.ImpactQuestion(targets, base), page, context)

    @tool
    async def locate(name: Name, context: Asking, page: Page = 1) -> str:
        """Find where a name is defined, bound to Python and registered. The name may hold `*`."""
        return await analyst.ask(questions.Locate(name), page, context)

    @tool
    async def findings(
        context: Asking,
        path: Annotated[str, Field(description="A file, a folder, or a pattern as in .gitignore.")] = "",
        rule: Annotated[str, Field(description="A rule, or a pattern such as memory-*.")] = "",
        unknown: Annotated[bool, Field(description="Also list the checks that could not be decided.")] = False,
        page: Page = 1,
    ) -> str:
        """List leaks and other broken rules, the most serious first, each with its steps."""
        return await analyst.ask(questions.Findings(path, rule, unknown), page, context)

    @tool
    async def cite(
        context: Asking,
        text: Annotated[str, Field(description="Markdown or plain text, such as your own answer.")] = "",
        document: Annotated[str, Field(description="Or the path of a document in the source.")] = "",
        page: Page = 1,
    ) -> str:
        """Check the files, `path:line`s, names and `a -> b` calls that a text cites. Lists those that do not hold."""
        return await analyst.ask(questions.Cite(text, document), page, context)

    server.run()
