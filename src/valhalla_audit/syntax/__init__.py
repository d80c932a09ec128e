"""Turn C and C++ text into something that tree-sitter can parse, without a preprocessor or a build.

Indexing moves no offset: `lexical` blanks comments and literals, `directives` reads the `#if` conditions, `masking`
blanks decorating macros, and `outline`, the place to start, cuts the bodies out. `shapes` tests those cheaply.

A body that is needed becomes a `snippet`, which keeps its line numbers through macro `expansion` and `rewriting`.
"""
