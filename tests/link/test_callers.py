"""Callers are found wherever they stand, however common the name."""

import pytest
from support import trace

BOX = "--- box.h\nstruct Box { void run() {} };\n"
CROWD = "".join(f"--- crowd/{number}.cc\n// run\n" for number in range(25))
TREES = {
    "a header counts on its includer": BOX + "Box *get();\n--- user.h\ninline void user() { get()->run(); }\n",
    "the class is only announced": BOX
    + '--- get.h\nstruct Box;\nBox *get();\n--- user.cc\n#include "get.h"\nvoid user() { get()->run(); }\n',
    "a header's static function": "--- run.h\nstatic inline void run() {}\n--- user.h\ninline void user() { run(); }\n",
}


@pytest.mark.parametrize("tree", TREES)
def test_a_caller_that_does_not_include_the_callee_is_found(tmp_path, tree):
    found = trace(tmp_path, TREES[tree] + CROWD, "run", callers=True)
    assert "user" in [node.name for node in found.nodes]
