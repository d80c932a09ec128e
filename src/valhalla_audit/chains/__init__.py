"""Search the call graph for a chain: the part of it that one entry reaches, within a budget of nodes.

`walk.py` is the cheapest-first search that all share. `search.py`, the place to start, goes forwards, ordered by
`costs.py` and steered by `edge_filter.py`; `towards.py` aims it at a target, and `callers.py` goes backwards.
`found.py` makes a `Chain` of the result, with the exceptions from `raises.py`. For display, `fold.py` cuts a chain down
to the nodes that `interest.py` ranks highest.
"""
