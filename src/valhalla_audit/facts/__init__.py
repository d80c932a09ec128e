"""Pure extraction: the bytes of one file in, its facts and gaps out.

Facts are what a file declares, and gaps are the lines that could not be read. No name is resolved and no other file is
opened, so results can be cached by content. `cpp/`, `python/` and `cython/` each have an `extract.py` to start from,
and `schema_files.py` reads operator schemas in YAML.
"""
