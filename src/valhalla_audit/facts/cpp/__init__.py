"""C, C++ and CUDA: declarations for the index, and bodies lowered on demand.

`extract.py` parses a file's outline, from which `declarations.py` records the facts of `schema.py`. When a body is
needed, `lower_statements.py` and `lower_expressions.py` turn it into the IR of `ir.py`. Types stay text, which
`spelling.py` reads. `swig.py` and `repeats.py` prepare SWIG interfaces and `.src` templates for the same parser. Start
with `schema.py` and `ir.py`.
"""
