"""An audit's chains, weighed once for all the views that fold them."""

from weakref import WeakKeyDictionary

from valhalla_audit.chains.fold import Folding
from valhalla_audit.pack.context import ViewContext

_known: WeakKeyDictionary[ViewContext, list[Folding]] = WeakKeyDictionary()


def foldings_of(context: ViewContext) -> list[Folding]:
    if context not in _known:
        utilities = [name for each in context.sources.values() for name in each.plan.settings.fold]
        _known[context] = [Folding(chain, utilities) for chain in context.result.chains]
    return _known[context]
