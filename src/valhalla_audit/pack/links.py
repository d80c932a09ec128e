"""Permanent links to a line of a commit, on GitHub, GitLab, Gitee and GitCode."""

import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from valhalla_audit.model.mounts import split_path
from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.context import ViewContext

_FORGE = re.compile(r"(?:.+\.)?(?:github|gitlab|gitee|gitcode)\..+")
_GITLAB = re.compile(r"(?:.+\.)?gitlab\..+|gitcode\.net")
# The forges' SSH gateways, and the `github.com-work` by which people pick a key in their SSH configuration.
_PUBLIC_ALIAS = re.compile(r"(?:www\.|ssh\.|altssh\.)?((?:github|gitlab|gitee|gitcode)\.com)(?:[-_]\w+)?")
_SCP = re.compile(r"(?:[^/]*@)?([\w.-]+):(?!//)/?(.+)")
_SUBMODULE = re.compile(r'^\s*path\s*=\s*"?(.+?)/?"?\s*$', re.MULTILINE)
_HOST = re.compile(r"[a-z0-9.-]+")
_REPOSITORY = re.compile(r"\w[\w.-]*(?:/[\w.-]*\w[\w.-]*)+", re.ASCII)


def link_base(remote: str) -> str:
    """The web address of the repository at a git remote, without credentials; empty unless it is on a known forge."""
    address = _web_address(remote.strip())
    return address if _FORGE.fullmatch(urlsplit(address).hostname or "") else ""


def _web_address(remote: str) -> str:
    """Built anew from the host, port and path alone, so that nothing else in the address can come along."""
    if scp := _SCP.fullmatch(remote):
        remote = f"ssh://{scp[1]}/{scp[2]}"
    try:
        parts = urlsplit(remote)
        web = parts.scheme in ("http", "https")
        port = f":{parts.port}" if web and parts.port else ""
    except ValueError:
        return ""
    host = parts.hostname or ""
    if alias := _PUBLIC_ALIAS.fullmatch(host):
        host = alias[1]
    repository = parts.path.strip("/").removesuffix(".git")
    if not (web or parts.scheme in ("ssh", "git", "git+ssh")):
        return ""
    if not (_HOST.fullmatch(host) and _REPOSITORY.fullmatch(repository)):
        return ""
    return f"{parts.scheme if web else 'https'}://{host}{port}/{repository}"


class Links:
    """The links of one revision. `root` is what stands before each path; it is empty when there are no links.

    `mounts` has those of each mounted tree.
    """

    def __init__(self, base: str, revision: Revision, submodules: Iterable[str] = ()) -> None:
        self._why_no_root = _why_no_root(base, revision)
        base = _web_address(base)
        blob = "-/blob" if _GITLAB.fullmatch(urlsplit(base).hostname or "") else "blob"
        self.root = (
            f"{base}/{blob}/{quote(revision.commit)}/{_quoted(revision.prefix)}" if base and revision.commit else ""
        )
        self.mounts: dict[str, Links] = {}
        self._differing = frozenset(revision.differing)
        self._submodules = tuple(f"{folder}/" for folder in submodules)

    def to_file(self, path: str) -> str:
        """Empty for a file that the commit does not hold as it was audited."""
        name, inner = split_path(path, self.mounts)
        if name:
            return self.mounts[name].to_file(inner)
        return "" if self.why_none(path) else self.root + _quoted(path)

    def why_none(self, path: str = "") -> str:
        """Why a file has no link, or without a path, why no file of this tree has one. Empty when there is a link."""
        name, inner = split_path(path, self.mounts)
        if name:
            return self.mounts[name].why_none(inner)
        if not self.root:
            return self._why_no_root
        if path in self._differing:
            return "the file differs from the commit"
        return "the file lies in a submodule" if path.startswith(self._submodules) else ""

    def to_line(self, path: str, line: int) -> str:
        file = self.to_file(path)
        return file and f"{file}#L{line}"


def _why_no_root(base: str, revision: Revision) -> str:
    if not revision.commit:
        return "the folder stands on no commit"
    if base:
        return "`link_base` is not the web address of a repository"
    return "no git remote is on GitHub, GitLab, Gitee or GitCode, and `valhalla.toml` sets no `link_base`"


def links_of(context: ViewContext) -> Links:
    links = _of_tree(context, "")
    links.mounts = {name: _of_tree(context, name) for name in context.mounts}
    return links


def _of_tree(context: ViewContext, name: str) -> Links:
    """Submodules are read from the files, and not asked of git, so that any copy of the source gives the same."""
    source = context.sources[name]
    listing = source.snapshot.text(".gitmodules").decode() if ".gitmodules" in source.snapshot.others else ""
    return Links(source.plan.link_base, context.revisions[name], _SUBMODULE.findall(listing))


def _quoted(path: str) -> str:
    return quote(path, errors="surrogateescape")
