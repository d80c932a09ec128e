"""Forms of C, GNU C, C++23 and newer Python that are read whole."""

import pytest
from support import audit, check_trace, marked

FORMS = {
    "wide literals": """--- a.c
void used(int c) {}  // reaches
enum { Brace = L'{' };
void run(int *p) { p[0] = L'\\0'; p[1] = u8'a'; p[2] = U'}'; used(L"x" L"y"); }
""",
    "attribute macros on locals": """--- a.cc
struct Row { void used() {} };  // reaches
int size() { return 8; }  // reaches
void run(float *p) {
  float ALIGN32 sums[8];
  float *RESTRICT q = p;
  const int ALIGNED(16) n = size();
  Row ALIGN32 row;
  static const ROW_TYPE other = {};
  row.used();
}
""",
    "macros after strings": """--- a.c
static struct Help help[] = {{"a", "text " MORE}, {"b", "text " MORE AND_MORE}};
void used(const char *text) {}  // reaches
void run(int c) { used(c ? "text " MORE : "text " MORE AND_MORE); }
""",
    "case ranges": """--- a.c
void used(void) {}  // reaches
void run(int c) { switch (c) { case 0 ... 9: break; case 'a' ... 'z': used(); } }
""",
    "computed goto": """--- a.c
void used(void) {}  // reaches
void run(int i) { static void *to[] = { &&one, &&two }; goto *to[i]; one: return; two: used(); end: }
""",
    "old-style definitions": """--- a.c
static int
used(a, b, c)  // reaches
    char *c; int a, b;
{ return a; }
void run(x) register int x; { used(x, 1, "s"); }
""",
    "if consteval": """--- a.cc
constexpr int early() { return 1; }  // reaches
int late() { return 2; }  // reaches
constexpr int run() { if consteval { return early(); } if !consteval { return late(); } return 0; }
""",
    "deducing this": """--- a.cc
struct S {
  void used(int) {}  // reaches
  void step(this S &self, int n) { self.used(n); }  // reaches
  void step(this S &self, int n, int m) {}
};
void run(S s) { auto again = [](this auto self) {}; auto none = [] static { return 0; }; s.step(1); }
""",
    "comments in directives": """--- a.c
void used(int x) {}  // reaches
void unused(void) {}
#define USE(x) /* it
  goes on */ used(x)
void run(void) {
# /* off */ if 0 /* and
  so on { */
  unused();
# /* off */ endif
  USE(1);
}
""",
    "C without __cplusplus": """--- a.c
#ifndef __cplusplus
void used(void) {}  // reaches
#else
void used(void) {}
#endif
void run(void) { used(); }
""",
    "newer Python": """--- a.py
lazy from b import used
def run[T: int = bool, **P = ...](x: T):
    return {**used(y) for y in x}
--- b.py
def used(y): ...  # reaches
""",
}


@pytest.mark.parametrize("sketch", FORMS.values(), ids=FORMS)
def test_it_is_read_with_no_gap(tmp_path, sketch):
    check_trace(tmp_path, sketch, "run")
    assert {row.status for row in audit(tmp_path, sketch, quick=True).coverage} == {"parsed"}


def test_paths_through_them_get_the_right_verdicts(tmp_path):
    sketch = """--- a.c
#include <stdlib.h>
void all(int i) { static void *to[] = { &&a, &&b }; char *p = malloc(1); goto *to[i]; a: free(p); return; b: free(p); }
void lost(int i) { static void *to[] = { &&a, &&b }; char *p = malloc(1); goto *to[i]; a: free(p); b: ; }  // finding
void cut(int c) { char *p = malloc(1); switch (c) { case 0 ... 4: break; case 5 ... 9: return; } free(p); }  // finding
void drop(n, p) char *p; int n; { free(p); }
void handed(void) { drop(1, malloc(1)); }
"""
    assert {(each.path, each.line) for each in audit(tmp_path, sketch).findings} == set(marked(sketch, "finding"))


def test_the_same_text_is_read_apart_as_c_and_as_cpp(tmp_path):
    text = "#ifdef __cplusplus\nvoid lose() { void *p = malloc(1); }\n#endif\n"
    assert [each.path for each in audit(tmp_path, f"--- a.c\n{text}--- b.cc\n{text}").findings] == ["b.cc"]
