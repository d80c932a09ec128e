"""The process that keeps a project open, and answers one question at a time.

It stands apart from the server, whose threads would make it unsafe to fork, and can be replaced to give memory back.
"""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

import msgspec

from valhalla_audit.cli.mcp.answers import lines_for
from valhalla_audit.cli.mcp.questions import Asked, Opening, Question, Reply
from valhalla_audit.model.errors import InputError, ValhallaError
from valhalla_audit.model.text import shortened, visible
from valhalla_audit.pipeline.project import Project, open_project
from valhalla_audit.source.watching import Watch

PAGE_LINES = 60
MAX_MEMORY = 2 * 2**30
_WIDTH = 400
_ANSWERS_KEPT = 16  # so that turning a page costs nothing


class Analyst:
    def __init__(self, opening: Opening, progress: Callable[[str, int, int], None]) -> None:
        self._opening = opening
        self._progress = progress
        self._closing = ExitStack()
        self._watched: list[tuple[Watch, Project]] = []
        self._lines = lru_cache(_ANSWERS_KEPT)(self._answer)

    def page(self, question: Question, number: int) -> str:
        if not self._watched or not all(watch.holds(project.snapshot) for watch, project in self._watched):
            self._open()
        lines = self._lines(question)
        pages = max(-(-len(lines) // PAGE_LINES), 1)
        if not 0 < number <= pages:
            raise InputError(f"there is no page {number}: the answer has {pages}")
        footer = [f"[page {number} of {pages}]"] * (pages > 1)
        return "\n".join([*lines[(number - 1) * PAGE_LINES : number * PAGE_LINES], *footer])

    def _answer(self, question: Question) -> list[str]:
        return [shortened(visible(line), _WIDTH) for line in lines_for(self._watched[0][1], question)]

    def _open(self) -> None:
        self._watched = []
        self._lines.cache_clear()
        self._closing.close()
        source, mounts = Path(self._opening.source), list(map(Path, self._opening.mounts))
        watch = Watch(source)
        project = self._closing.enter_context(
            open_project(source, self._opening.request, progress=self._progress, mounts=mounts)
        )
        others = [(Watch(project.folders[name]), each) for name, each in project.mounts.items()]
        _ = project.snapshot
        self._watched = [(watch, project), *others]


def _is_spent() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) > MAX_MEMORY


def main() -> None:
    process = os.getpid()

    def send(reply: Reply) -> None:
        sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
        sys.stdout.buffer.flush()

    def progress(stage: str, done: int, total: int) -> None:
        if total and os.getpid() == process:
            send(Reply(number=0, text=stage, done=done, total=total))

    analyst = Analyst(msgspec.json.decode(sys.stdin.buffer.readline(), type=Opening), progress)
    for line in sys.stdin.buffer:
        asked, is_error, is_faulty = msgspec.json.decode(line, type=Asked), True, False
        try:
            text, is_error = analyst.page(asked.question, asked.page), False
        except ValhallaError as error:
            text = "\n".join(map(visible, f"{error}\n{error.hint}".strip().split("\n")))
        except Exception as error:
            text, is_faulty = visible(f"a fault in Valhalla: {error!r}"), True
        send(reply := Reply(number=asked.number, text=text, is_error=is_error, is_spent=is_faulty or _is_spent()))
        if reply.is_spent:
            break
    os._exit(0)  # freeing what a large tree leaves would take seconds


if __name__ == "__main__":
    main()
