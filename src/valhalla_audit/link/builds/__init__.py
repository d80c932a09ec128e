"""Which sources form which extension or library, as the build files say. Those are read, and never run.

Each reader (`cmake.py`, `meson.py`, and `scripts.py` for Python) turns one kind of build file into `Target`s.
`survey.py` runs them all, and `builds.py` caches the result and answers by source file. `dependencies.py` and
`vendored.py` list the third-party code that a build downloads or compiles. Start with `targets.py`.
"""
