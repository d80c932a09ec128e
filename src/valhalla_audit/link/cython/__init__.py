"""How Cython files make up modules, and what those offer to Python. Their calls are followed by `link.python`.

`modules.py` gives each module's dotted name, and `exposure.py` lists its bindings.
"""
