"""Checks the files, lines, names and calls that a document cites against the source.

`document.py` finds the citations, whose types are in `citations.py`. Each kind has its judge: `paths.py`, `lines.py`,
`names.py` and `arrows.py`. They look things up in `definitions.py` (what the tree defines), `usage.py` (where it spells
a word) and `lexicon.py` (similar names). Start with `checker.py`, which runs them.
"""
