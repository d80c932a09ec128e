"""The Python front end: resolves calls on demand, by abstract interpretation.

`interpreter/` works out which objects an expression may evaluate to. It reads source through `code.py`, `scopes.py` and
`layout.py`, and answers in the abstract values of `values.py`. On top of it, `sites.py` lists a function's call sites
and `expansion.py` turns each into edges, or into a stop (`stops.py`). `entries.py` and `public.py` find the frames that
a search starts from.

Start with `resolver.py`, which is what the `Linker` calls, then read `values.py` and `expansion.py`.
"""
