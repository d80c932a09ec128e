"""Find the vendored code that a build compiles into an extension. Chains follow it, though an audit leaves it out."""

import posixpath
import re
from collections import defaultdict
from contextlib import closing, suppress

from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.index.index import Index
from valhalla_audit.link.builds.targets import matcher
from valhalla_audit.source.cache import Record
from valhalla_audit.source.selection import is_header
from valhalla_audit.source.snapshot import BUILD_SCRIPTS, Snapshot
from valhalla_audit.source.tree import UnreadableError
from valhalla_audit.templates.plan import Plan

_SCRIPTS = ("setup*.py", "*build*.py")  # the Python that is read for this; the tree is not indexed yet
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)


def compiled_vendored(snapshot: Snapshot, plan: Plan, trusting: bool = True) -> list[str]:
    """The sources of extensions among `snapshot.vendored`, and the vendored files that those include."""
    if not snapshot.vendored:
        return []
    patterns = [matcher(each) for each in _sources(snapshot, plan, trusting)]
    units = (path for path in snapshot.vendored if not is_header(path))  # a build lists headers only for editors
    found = [path for path in units if any(each.fullmatch(path) for each in patterns)]
    by_name = defaultdict(list)
    for path in snapshot.vendored if found else ():
        by_name[posixpath.basename(path)].append(path)
    seen = set(found)
    for path in found:
        with suppress(UnreadableError):
            for name in (each.decode() for each in _INCLUDE.findall(snapshot.text(path))):
                named = by_name[posixpath.basename(name)]
                beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
                meant = [beside] if beside in named else [each for each in named if each.endswith(f"/{name}")]
                found += (each for each in meant if each not in seen)
                seen.update(meant)
    return found


def _sources(snapshot: Snapshot, plan: Plan, trusting: bool) -> list[str]:
    """The patterns of all extensions' sources. They are kept for as long as no build script changes."""
    is_script = [matcher(each).fullmatch for each in _SCRIPTS]
    scripts = {
        path: digest
        for path, digest in snapshot.watched().items()
        if path.endswith(BUILD_SCRIPTS) or any(fits(posixpath.basename(path)) for fits in is_script)
    }
    settings = plan.settings
    record = Record("sources", repr((analysis_digest(), settings.builder, settings.extension, scripts)), list[str])
    if not trusting or (found := record.load()) is None:
        from valhalla_audit.link.builds.survey import survey

        only = Snapshot(snapshot.tree, (), ["*", "!*/", *(f"!{each}" for each in _SCRIPTS)])
        with closing(Index(only, plan, trusting=False)) as index:
            found = sorted({path for each in survey(index, plan) if each.module for path in each.sources})
        record.save(found)
    return found
