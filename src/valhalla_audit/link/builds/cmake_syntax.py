"""Parse a CMake script into nested commands."""

import re
from collections.abc import Iterator

from msgspec import Struct

MAX_NESTING = 100

_BRACKETED = r"\[(?P<level>=*)\[(?P<raw>.*?)(?:\](?P=level)\]|\Z)"
_TOKEN = re.compile(
    rf'(?P<hash>#)?{_BRACKETED}|#[^\n]*|"(?P<quoted>(?:[^"\\]|\\.)*+)"?|(?P<bracket>[()])'
    r'|(?P<word>(?:[^\s()#"\\]|\\.)(?:[^\s()#"\\]|\\.|"[^"\n]*")*+)',
    re.DOTALL,
)
_OPENING = frozenset({"if", "foreach", "while", "function", "macro"})


class Command(Struct):
    """One command, with its name in lower case.

    `blocks` has the body of a loop or a function, or each branch of an `if`, which `is_total` if it has an `else`.
    """

    name: str
    line: int
    arguments: list[str] = []
    blocks: list[list["Command"]] = []
    is_total: bool = False


def parse(text: str) -> list[Command]:
    """A script's commands. Blocks that are never closed end with the text, and a stray end closes nothing."""
    script = Command("", 0, blocks=[[]])
    open_blocks = [script]
    for command in _commands(text):
        inner = open_blocks[-1]
        if command.name in ("else", "elseif") and inner.name == "if":
            inner.blocks.append([])
            inner.is_total = command.name == "else"
        elif command.name == f"end{inner.name}" and inner is not script:
            open_blocks.pop()
        else:
            inner.blocks[-1].append(command)
            if command.name in _OPENING and len(open_blocks) < MAX_NESTING:
                command.blocks.append([])
                open_blocks.append(command)
    return script.blocks[0]


def _commands(text: str) -> Iterator[Command]:
    command, depth, line, counted = Command("", 0), 0, 1, 0
    for token in _TOKEN.finditer(text):
        if token["bracket"]:
            depth = depth + 1 if token["bracket"] == "(" else max(depth - 1, 0)
            if not depth and command.name:
                yield command
                command = Command("", 0)
        elif depth and token[0][0] != "#":
            command.arguments.append(token["word"] or token["quoted"] or token["raw"] or "")
        elif token["word"]:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            command = Command(token["word"].lower(), line)
