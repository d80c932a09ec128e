"""The files of a pack. Each module here is found automatically, and has one of two functions.

`files(context: Context)` yields `(path, bytes)` for views of the result. `runnable_files(terms: Terms)` does the same
for scripts and Docker files, which may use only what the manifest holds: `verify` must make them again with no source.
"""
