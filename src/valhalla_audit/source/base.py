"""The commit that a working tree is compared with."""

import re
import shlex
from contextlib import closing
from pathlib import Path

from valhalla_audit.model.errors import CannotCheckError, InputError
from valhalla_audit.source.git import GitError, Repository
from valhalla_audit.source.snapshot import open_tree


def repository_of(source: Path) -> Repository:
    with closing(open_tree(source)) as tree:
        if not tree.repository or not tree.repository.has_work_tree:
            raise InputError(f"{source} is not in a git checkout, so it has no base to compare with")
        return tree.repository


def base_commit(repository: Repository, revision: str) -> str:
    if commit := repository.commit_of(revision):
        return commit
    if not repository.shallow:
        raise InputError(f"no commit named '{revision}' in {repository.folder}", "fetch it, or check its spelling")
    raise CannotCheckError(f"this shallow clone lacks the base '{revision}'", f"run: {_fetch_command(revision)}")


def first_parent(repository: Repository) -> str:
    """The first parent of the merge commit that is checked out.

    It is read from the commit itself, which even a shallow clone has whole.
    """
    commit = repository.commit_of("HEAD") and repository.run("cat-file", "commit", "HEAD").partition(b"\n\n")[0]
    parents = re.findall(rb"(?m)^parent (\w+)$", commit or b"")
    if len(parents) < 2:
        raise InputError("there is no base to compare with", "give --base REV; only a merge commit has one of its own")
    return str(parents[0].decode())


def fork_point(repository: Repository, commit: str) -> str:
    """Where HEAD's history left that of a commit; the commit itself where a shallow clone cannot tell."""
    try:
        return repository.run("merge-base", commit, "HEAD").decode().strip()
    except GitError:
        return commit


def _fetch_command(revision: str) -> str:
    if relative := re.fullmatch(r"[^~^]+((?:[~^]\d{0,9})+)", revision):
        steps = sum(int(count or 1) if sign == "~" else 1 for sign, count in re.findall(r"([~^])(\d*)", relative[1]))
        return f"git fetch --deepen={steps}"
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", revision):
        return f"git fetch --depth=1 origin {revision}"
    if re.fullmatch(r"[0-9a-f]{7,}", revision):
        return "git fetch --unshallow"  # a server takes no shortened id
    branch = revision.removeprefix("origin/")
    kept_as = f"refs/remotes/{revision}" if branch != revision else revision
    return f"git fetch --depth=1 origin {shlex.quote(f'{branch}:{kept_as}')}"
