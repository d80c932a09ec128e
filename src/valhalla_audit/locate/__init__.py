"""Turn a name, a pattern, a place or a binary's symbol into anchors.

`grep.py` finds definitions in the source, and `blame.py` the last change to a line. `binary.py` finds symbols in a
built library, which `demangled.py` and `overloads.py` match to their source.
"""
