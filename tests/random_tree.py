"""A small mixed project, made and then edited by chance.

Each file is a list of lines, and each line is one of several forms. So every edit leaves code that parses, and between
them the forms touch macros, constants, fields, overloads, templates, registries, bindings and imports.
"""

import random

SETTINGS = """
[[registry]]
id = "kernel"
macro = ["REGISTER"]
key = 0
target = 1
runs = ["Launch"]

[[python.operator]]
base = ["pkg.ops.Operator"]

[[rule]]
id = "calm"
kind = "reach"
text = "Run never aborts"
roots = ["Run"]
forbid = ["abort"]
"""

FORMS = {
    "csrc/base.h": [
        ["#include <stdlib.h>"],
        ["#define STEP(x) One(x)", "#define STEP(x) Two(x)", "#define STEP(x) (x)"],
        ["void One(int x);", "void One(int x, int y = 0);", "inline void One(int x) {}"],
        ["void Two(int x);", "void Two(int x); void Two(float x);"],
        ["struct Config { static const bool kOwn; };"],
        ["struct Inner { char *data; ~Inner(); };", "struct Inner { char *data; };"],
        ["struct Outer { Inner inner; };"],
        ["struct Kernel { virtual void Launch() { Work(); } virtual void Work() {} };",
         "struct Kernel { virtual void Launch() { Work(); } void Work() {} };"],
        ["template <class T> void Apply(T &t) { t.Work(); }", "template <class T> void Apply(T &t) { t.Launch(); }"],
        ["extern void (*hook)(int);"],
        ["", '#include "extra.h"', "using namespace deep;"],
    ],
    "csrc/extra.h": [["namespace deep { inline void Three(int) {} }", "inline void Three(int) {}", ""]],
    "csrc/util.cc": [
        ['#include "base.h"'],
        ["void One(int x) {}", "void One(int x) { Two(x); }", "void One(int x) { Three(x); }", ""],
        ["void Two(int x) {}", "void Two(int x) { hook(x); }", "void Two(int x) { abort(); }"],
        ["void (*hook)(int) = One;", "void (*hook)(int) = Two;", "void (*hook)(int);"],
    ],
    "csrc/config.cc": [
        ['#include "base.h"'],
        ["static const bool kDefault = true;", "static const bool kDefault = false;"],
        ["const bool Config::kOwn = kDefault;"],
        ["Inner::~Inner() { free(data); }", "Inner::~Inner() {}", ""],
        ["", "void Install() { hook = Two; }"],
    ],
    "csrc/add.cc": [
        ['#include "base.h"'],
        ["struct AddKernel : Kernel { void Work() { STEP(1); } };", "struct AddKernel : Kernel { void Launch() {} };"],
        ["REGISTER(Add, AddKernel);", "REGISTER(Mul, AddKernel);", "#ifdef FAST\nREGISTER(Add, AddKernel);\n#endif"],
        ["void Direct() { AddKernel k; Apply(k); }", "void Direct() { One(2); }"],
    ],
    "csrc/mul.cc": [
        ['#include "base.h"', '#include "base.h"\n#include "extra.h"'],
        ["struct MulKernel : Kernel { void Work() { Three(1); } };", "struct MulKernel : Kernel {};"],
        ["REGISTER(Mul, MulKernel);", "REGISTER(Neg, MulKernel);"],
    ],
    "csrc/run.cc": [
        ['#include "base.h"'],
        ["void Run(int n) {"],
        ["  char *p = (char *)malloc(n);"],
        ["  STEP(n);", "  hook(n);", "#ifndef FAST\n  One(n);\n#endif", ""],
        ["  if (Config::kOwn) free(p);", "  Outer o; o.inner.data = p;", "  free(p);"],
        ["}"],
    ],
    "csrc/glue.cc": [
        ["#include <pybind11/pybind11.h>\nvoid Run(int n);\nvoid Direct();\nPYBIND11_MODULE(_ext, m) {"],
        ['  m.def("run", &Run);', '  m.def("run", [](int n) { Run(n); });', '  m.def("run", &Direct);'],
        ['  m.def("direct", &Direct);', '  m.def("other", &Direct);', ""],
        ["}"],
    ],
    "pkg/__init__.py": [["from .api import *", "from .api import first"], ["", "from ._ext import direct"]],
    "pkg/ops.py": [
        ["from . import _ext"],
        ["class Operator:\n    def __call__(self, x):"],
        ["        return _ext.run(x)", "        return self.check(x)"],
        ["    def check(self, x): return _ext.run(x)"],
        ["class Add(Operator): pass", "class Add(Operator):\n    def check(self, x): return _ext.direct()"],
        ["class Mul(Operator): pass", "class Neg(Operator): pass"],
    ],
    "pkg/api.py": [
        ["from . import ops, _ext", "from . import ops, _ext, more"],
        ["CHOSEN = ops.Add()", "CHOSEN = ops.Mul()"],
        ["def _apply(f, x): return f(x)", "def _apply(f, x): return x"],
        ["def first(x): return CHOSEN(x)", "def first(x): return _apply(CHOSEN, x)"],
        ["def second(x): return _apply(first, x)", "def second(x): return more.third(x)", "def second(x): x.go()"],
    ],
    "pkg/more.py": [["from . import _ext"], ["def third(x): return _ext.direct()", "def third(x): return x"]],
    "README.md": [["A project.", "A project, described."]],
}  # fmt: skip
MOVES = {"csrc/util.cc": "csrc/linux/util.cc", "csrc/extra.h": "include/extra.h", "pkg/more.py": "pkg/more/__init__.py",
         "csrc/mul.cc": "csrc/gpu/mul.cc", "csrc/config.cc": "csrc/settings.cc"}  # fmt: skip


class RandomTree:
    def __init__(self, seed):
        self._chance = random.Random(seed)
        self._lines = {path: [self._chance.choice(forms) for forms in lines] for path, lines in FORMS.items()}
        self._padding = dict.fromkeys(FORMS, 0)
        self._places = {path: [path] for path in FORMS}

    def files(self):
        texts = {path: "\n" * self._padding[path] + "\n".join(lines) + "\n" for path, lines in self._lines.items()}
        return {place: texts[path] for path in FORMS for place in self._places[path]} | {"valhalla.toml": SETTINGS}

    def edit(self):
        """Change a line, move a file's lines down, or rename, copy, delete or bring back a file."""
        chance = self._chance
        kind = chance.choice(["line", "line", "line", "lines move", "file"])
        if kind == "line":
            path, number = chance.choice([(p, n) for p in FORMS for n, forms in enumerate(FORMS[p]) if forms[1:]])
            self._lines[path][number] = chance.choice(
                [f for f in FORMS[path][number] if f != self._lines[path][number]]
            )
        elif kind == "lines move":
            self._padding[chance.choice(list(FORMS))] += 1
        else:
            path = chance.choice(list(MOVES))
            choices = [[], [path], [MOVES[path]], [path, MOVES[path]]]
            self._places[path] = chance.choice([each for each in choices if each != self._places[path]])

    def write(self, folder):
        files = self.files()
        for path in {*FORMS, *MOVES.values()} - files.keys():
            (folder / path).unlink(missing_ok=True)
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        return folder
