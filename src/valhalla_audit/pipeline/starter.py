"""Write a first `valhalla.toml`, from what can be seen in a tree."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from valhalla_audit.link.registries.guessing import Guess, likely_registries
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.text import counted, visible
from valhalla_audit.pipeline.project import Project
from valhalla_audit.source.selection import FileSelection
from valhalla_audit.source.snapshot import open_tree
from valhalla_audit.templates import detection, loader, plan

_GUESSES_SHOWN = 5
_SIDE_FOLDERS = frozenset({"benchmark", "benchmarks", "contrib", "doc", "docs", "example", "examples", "experimental"})

_HEAD = """\
# Valhalla's settings for this project. Every key is optional, and lines that start with # do nothing.
# Check this file with `valhalla template check`. Keys such as `entries` must stand above the first [[table]].
"""
_ENTRIES = """
# What `valhalla audit` traces, besides the templates' own entries. Try a name first with `valhalla trace NAME`.
# entries = {entries}

# Files to leave out, and folders such as tests/ to bring back in. The patterns are those of .gitignore.
# exclude = ["generated/"]
# include = ["third_party/ours/"]

# Folders that are audited, but whose names count from outside only when nothing else has them.
# secondary = {secondary}

# Utility functions, which drawings fold away and traces follow last.
# fold = ["*::ToString"]
"""
_TABLES = """
# What a macro means, where the tree does not define it.
# [[macro]]
# names = ["CHECK_OR_RETURN"]
# means = "returns"
# argument = 0

# A requirement in words, anchored to the code in requirements.csv.
# [[requirement]]
# id = "REQ-1"
# text = "What the product must do"
# python = {entries}
"""


def detected_in(source: Path) -> dict[str, str]:
    """The built-in templates that apply to a source, each with the path that shows it."""
    with closing(open_tree(source, None)) as tree:
        selection = FileSelection(tree.paths, (), ())
        return plan.detect(
            detection.ListedTree([path for path in tree.paths if not selection.reason_to_skip(path)], tree.raw)
        )


def refuse_to_replace(source: Path) -> Path:
    """Where the file will go."""
    file = source / loader.PROJECT_FILE
    if file.is_symlink() or (source.is_dir() and any(each.name.lower() == file.name for each in source.iterdir())):
        raise InputError(f"{file} already exists", "edit it, or move it away to start again")
    return file


def write_starter(project: Project, file: Path) -> list[str]:
    """Write the file, and say what was detected."""
    detected = detected_in(file.parent)
    guesses = likely_registries(project.linker.cpp)[:_GUESSES_SHOWN]
    paths = list(project.snapshot.files)
    folders = sorted({f"/{top}/" for path in paths if (top := path.partition("/")[0]) in _SIDE_FOLDERS})
    values = {"entries": _toml([f"{_package(project)}.function"]), "secondary": _toml(folders or ["/examples/"])}

    lines = [_HEAD]
    if detected:
        lines += [f"# {name} applies, because of {visible(path)}." for name, path in detected.items()]
        lines.append(f"extends = {_toml(list(detected))}")
    else:
        lines.append("# No built-in template applies: `valhalla template list` names them.")
    lines.append(_ENTRIES.format(**values))
    lines += [line for guess in guesses for line in _proposal(guess)]
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write("\n".join([*lines, _TABLES.format(**values).lstrip("\n")]))
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    notes = [f"uses the template {name}" for name in detected]
    return notes + [f"proposes {guess.macro} as a registry ({counted(guess.uses, 'use')})" for guess in guesses]


def _package(project: Project) -> str:
    """The name that users import: the topmost package's, or an extension module's where that package is empty."""
    inits = [path for path in project.snapshot.files if path.endswith("/__init__.py")]
    topmost = min(inits, key=lambda path: path.count("/"), default="")
    if not topmost or not project.snapshot.text(topmost).strip():
        modules = Counter(each.python_name.partition(".")[0] for each in project.linker.bindings())
        for name, _ in modules.most_common():
            if name.isidentifier() and not name.startswith("_"):
                return name
    return Path(topmost).parent.name or "package"


def _proposal(guess: Guess) -> Iterator[str]:
    place = f"{visible(guess.first.path)}:{guess.first.line}"
    yield f"# This looks like a registry: {counted(guess.uses, 'use')}, as at {place}."
    yield "# [[registry]]"
    yield f"# id = {_toml(guess.macro)}"
    yield f"# macro = {_toml([guess.macro])}"
    yield f"# key = {guess.key}"
    yield f"# target = {guess.target}"
    yield f"# runs = {_toml(guess.runs)}"
    yield ""


def _toml(value: str | list[str]) -> str:
    return visible(json.dumps(value, ensure_ascii=False))
