"""Python source as a small typed tree.

`schema.py` defines the tree, and `walk.py` traverses it. `extract.py` parses a file with tree-sitter, whose nodes
`statements.py` and `expressions.py` lower. Start with `schema.py`.
"""
