"""An audit's chains, weighed once for all the views that fold them."""

from weakref import WeakKeyDictionary

from valhalla_audit.chains.fold import Folding
from valhalla_audit.pack.context import Context

_known: WeakKeyDictionary[Context, list[Folding]] = WeakKeyDictionary()


def foldings_of(context: Context) -> list[Folding]:
    if context not in _known:
        _known[context] = [Folding(chain, context.plan.settings.fold) for chain in context.result.chains]
    return _known[context]
