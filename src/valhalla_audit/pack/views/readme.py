"""The pack's README: what was audited, what each file holds, and how to check it."""

import shlex
from collections import Counter
from collections.abc import Iterator

from valhalla_audit.model.bindings import count_bindings
from valhalla_audit.model.coverage import unread_native
from valhalla_audit.model.mounts import prefix_of
from valhalla_audit.model.result import Result
from valhalla_audit.model.revision import Revision
from valhalla_audit.model.text import counted
from valhalla_audit.pack import levels
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.levels import level_line
from valhalla_audit.pack.markdown import code
from valhalla_audit.pack.reach_words import QUICK, api_shares, kernel_share, without_chain

_PAGE = """\
# Evidence pack

Valhalla {version} made this pack by reading {source}. Nothing was built or run.
Open `report.html` to browse it.

{figures}

## What it leaves out

{omissions}

## Check it

Get a copy of Valhalla {version} from its makers, and not with this pack. It needs Python 3.11 or later, and git.
The last level needs the same analyser (`{digest}`); any later one runs the others.

```sh
python3 -m venv ~/valhalla && . ~/valhalla/bin/activate
pip install PATH_OR_GIT_URL_OF_VALHALLA
```

In this folder, with SOURCE standing for your own copy of the source{copies}:

```console
$ valhalla verify . --source SOURCE{given}
{expected}
```

| Level | Passed means |
|---|---|
| integrity | No file differs from `manifest.json`. Anyone can write a manifest: only a signature says who did |
| witnesses | The quoted lines support the edges and the tables |
| anchors | Your source has those lines |
| rerun | An audit of your source gives this very pack, so nothing was dropped from it |

Without `--source`, the levels that need it are shown as not checked. Read the notes that follow: they say what the pack
leaves out. Exit code 0 means that the pack holds, 1 that it does not, and 3 that a check could not be made. A pack that
holds is a true record, and may well record faults: `report.html` opens with those.
Run `valhalla verify` before anything under `scripts/` or `docker/`.

A signed pack has `manifest.json.sig`. Ask its signer for their public SSH key by another way, and then:

```sh
echo "NAME ssh-ed25519 KEY" > ~/allowed_signers
valhalla verify . --allowed-signers ~/allowed_signers
```

To see what changed since an earlier pack: `valhalla diff EARLIER .`

## Files

| Path | Holds |
|---|---|
| `manifest.json` | The commit, the plan, the analyser, and the SHA-256 of each file |
{reach}| `evidence/api_mapping.csv` | Each Python name that native code provides, with its binding and its target |
| `evidence/operator_mapping.csv` | Each operator in a registry, with its back end and kernel |
| `evidence/fusion.csv` | The operators that each compiler pass looks for, and those that it makes |
| `evidence/dependencies.csv` | Third-party libraries and submodules, with their stated versions and digests |
| `evidence/call_chain.json`, `.dot`, `chains/` | The path from each entry, and where knowledge of it stops |
| `evidence/unwitnessed.csv` | Edges and nodes that their excerpts alone do not show. Only a rerun confirms them |
| `evidence/findings.json`, `.sarif` | What the rules found, step by step |
| `evidence/requirements.csv`, `census.csv` | Each requirement with its anchors; the tree's files and lines |
| `evidence/claims.csv`{options} | Each claim with the rules behind it{tables} |
| `evidence/memory_lifecycle/` | What becomes of each allocation |
| `evidence/stability_proof/` | Casts to half precision, and the handling of overflow |
| `evidence/anchors.csv` | The text of every cited line, with its file's digest |
| `evidence/coverage.csv` | Each file as parsed, partly parsed or skipped |
| `evidence/provenance.md` | A line for each API's documentation, with a link to its source |
| `observations/` | There only if blame, symbols or runs were recorded. They cannot be derived again |
| `scripts/`, `docker/` | One command to compare the evidence with a real run, and a place to run it |
{empty}"""

_REACH = """\
| `evidence/api_reach.csv` | Each public API, with the operators, bindings and back ends that it reaches |
| `evidence/kernel_reach.csv` | Each kernel, with how many public APIs reach it, or why none does |
| `evidence/paths/` | The nodes and edges that lead from each API to its operators, bindings and kernels |
"""
_MOUNTS = """\
| `evidence/mounts/` | The calls that go on in mounted trees (not after `--quick`), and those trees' coverage |
"""


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    reach = context.result.reach
    paths = reach.paths if reach else None
    expected = (
        level_line("integrity", "passed", levels.INTACT),
        level_line("witnesses", "passed", levels.witnessed(context.result.chains, paths, context.unwitnessed)),
        level_line("anchors", "passed", levels.anchored(len(context.anchors))),
        level_line("rerun", "passed", levels.REPRODUCED),
    )
    page = _PAGE.format(
        version=context.terms.version,
        digest=context.terms.analyser[:12],
        source=_source(context.result.revision),
        figures="\n".join(f"- {figure}" for figure in _figures(context)),
        expected="\n".join(expected),
        options=", `options.csv`" * bool(context.result.options),
        tables=", and the options that the code declares" * bool(context.result.options),
        reach=_REACH * bool(reach) + _MOUNTS * bool(context.mounts),
        copies=", and each `--with` naming your copy of that tree" * bool(context.mounts),
        given="".join(f" --with {shlex.quote(name)}" for name in context.mounts),
        omissions="\n".join(f"- {code(each)}" for each in context.omissions) or "The plan excludes and waives nothing.",
        empty=_empty(context.result),
    )
    yield "README.md", page.encode()


def _empty(result: Result) -> str:
    reach = result.reach
    reasons = [
        (not reach or reach.apis, "api_reach.csv", "No public Python callable was found"),
        (
            not reach or reach.kernels,
            "kernel_reach.csv",
            "No registered, `__global__`, Triton or Metal kernel was found",
        ),
        (not (reach and result.mounts) or result.crossings, "mounts/crossings.csv", "No call goes on in another tree"),
        (result.bindings, "api_mapping.csv", "No binding by pybind11, nanobind, the C API, ctypes or cffi was found"),
        (result.operators, "operator_mapping.csv", "No template describes a registry that has operators here"),
        (result.rewrites, "fusion.csv", "No template describes a registry of passes that has any here"),
        (result.dependencies, "dependencies.csv", "No `.gitmodules` or CMake script states a submodule or a download"),
        (result.chains, "call_chain.json", "No public callable reaches native code; name an entry with `--entry`"),
        (result.findings, "findings.json", "No rule found anything in what was read"),
        (result.requirements, "requirements.csv", "No template or `valhalla.toml` states a `[[requirement]]`"),
        (result.claims, "claims.csv", "No template or `valhalla.toml` states a `[[claim]]`"),
        (result.lifecycle.allocations, "memory_lifecycle/lifecycle.csv", "No call of a known allocator was found"),
        (result.lifecycle.episodes, "memory_lifecycle/subjects.csv", "No template names a `[[subject]]` to follow"),
        (result.stability.casts or result.stability.overflow, "stability_proof/", "Each log says why at its top"),
    ]
    rows = "".join(f"| `evidence/{path}` | {why} |\n" for found, path, why in reasons if not found)
    return rows and f"\n## What is empty\n\n| Path | Why |\n|---|---|\n{rows}"


def _source(revision: Revision) -> str:
    if not revision.commit:
        return "a folder that stands on no commit"
    if not revision.differing:
        return f"commit `{revision.commit}`"
    changed = counted(len(revision.differing), "file")
    return f"a working tree that differs from commit `{revision.commit}` in {changed}, named in `manifest.json`"


def _figures(context: ViewContext) -> Iterator[str]:
    result = context.result
    read = Counter(row.status for row in result.coverage)
    yield f"{counted(read['parsed'], 'file')} parsed, {read['partial']:,} partly parsed, {read['skipped']:,} skipped"
    for each in result.mounts:
        yield f"Paths that start with {code(prefix_of(each.name))} are in another tree: {_source(each.revision)}"
    yield from filter(None, [unread_native(result.coverage, result.bindings)])
    bindings = count_bindings(result.bindings)
    yield f"{counted(bindings, 'binding')} and {counted(len(result.operators), 'operator registration')}"
    if result.reach:
        yield from (api_shares(result.reach), kernel_share(result.reach))
    else:
        yield f"This pack was {QUICK}"
    untraced = f"; {without_chain(result)}, and `--entry` draws the chain of any" if result.untraced else ""
    yield counted(len(result.chains), "chain") + untraced
    verdicts = Counter(finding.verdict for finding in result.findings)
    yield f"{counted(verdicts['violated'], 'violation')}, and {counted(verdicts['unknown'], 'check')} left unknown"
