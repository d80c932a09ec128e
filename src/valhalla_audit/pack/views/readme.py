"""The pack's README: what was audited, what each file holds, and how to check it."""

from collections import Counter
from collections.abc import Iterator

from valhalla_audit.model.text import counted
from valhalla_audit.pack import levels
from valhalla_audit.pack.context import Context
from valhalla_audit.pack.levels import level_line

_PAGE = """\
# Evidence pack

Valhalla {version} made this pack by reading {source}. Nothing was built or run.
Open `report.html` to browse it.

{figures}

## Check it

You need the same analyser (`{digest}`) for the last level, and any later one for the others.
In this folder, with SOURCE standing for your own copy of the source:

```console
$ valhalla verify . --source SOURCE
{expected}
```

Notes may follow these lines. Without `--source`, the levels that need it are shown as not checked.
Exit code 0 means that the pack holds, 1 that it does not, and 3 that a check could not be made.
Run `valhalla verify` before anything under `scripts/` or `docker/`.

## Files

| Path | Holds |
|---|---|
| `manifest.json` | The commit, the plan, the analyser, and the SHA-256 of each file |
| `evidence/api_mapping.csv` | Each Python name that native code provides, with its binding and its target |
| `evidence/operator_mapping.csv` | Each operator in a registry, with its back end and kernel |
| `evidence/call_chain.json`, `.dot`, `chains/` | The path from each entry, and where knowledge of it stops |
| `evidence/unwitnessed.csv` | Edges and nodes that their excerpts alone do not show. Only a rerun confirms them |
| `evidence/findings.json`, `.sarif` | What the rules found, step by step |
| `evidence/requirements.csv`, `census.csv` | Each requirement with its anchors; the tree's files and lines |
| `evidence/claims.csv`, `options.csv` | Each claim with the rules behind it, and any option tables |
| `evidence/memory_lifecycle/` | What becomes of each allocation |
| `evidence/stability_proof/` | Casts to half precision, and the handling of overflow |
| `evidence/anchors.csv` | The text of every cited line, with its file's digest |
| `evidence/coverage.csv` | Each file as parsed, partly parsed or skipped |
| `evidence/provenance.md` | A line for each API's documentation, with a link to its source |
| `observations/` | Blame, symbols and runs, if any were recorded. They cannot be derived again |
| `scripts/`, `docker/` | One command to compare the evidence with a real run, and a place to run it |

A table with no rows means that the audit found nothing of its kind.
"""


def files(context: Context) -> Iterator[tuple[str, bytes]]:
    expected = (
        level_line("integrity", "passed", levels.INTACT),
        level_line("witnesses", "passed", levels.witnessed(context.result.chains, context.unwitnessed)),
        level_line("anchors", "passed", levels.anchored(len(context.anchors))),
        level_line("rerun", "passed", levels.REPRODUCED),
    )
    page = _PAGE.format(
        version=context.terms.version,
        digest=context.terms.analyser[:12],
        source=_source(context),
        figures="\n".join(f"- {figure}" for figure in _figures(context)),
        expected="\n".join(expected),
    )
    yield "README.md", page.encode()


def _source(context: Context) -> str:
    revision = context.result.revision
    if not revision.commit:
        return "a folder that stands on no commit"
    if not revision.differing:
        return f"commit `{revision.commit}`"
    changed = counted(len(revision.differing), "file")
    return f"a working tree that differs from commit `{revision.commit}` in {changed}, named in `manifest.json`"


def _figures(context: Context) -> Iterator[str]:
    result = context.result
    read = Counter(row.status for row in result.coverage)
    yield f"{counted(read['parsed'], 'file')} parsed, {read['partial']:,} partly parsed, {read['skipped']:,} skipped"
    yield f"{counted(len(result.bindings), 'binding')} and {counted(len(result.operators), 'operator registration')}"
    untraced = f"; {result.untraced:,} more could be traced with `--entry`" if result.untraced else ""
    yield counted(len(result.chains), "chain") + untraced
    verdicts = Counter(finding.verdict for finding in result.findings)
    yield f"{counted(verdicts['violated'], 'violation')}, and {counted(verdicts['unknown'], 'check')} left unknown"
