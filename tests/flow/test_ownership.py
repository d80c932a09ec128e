"""Each `// fate:` marks a line that allocates, with its verdict and its findings. No other line may have a row."""

import pytest
from support import marked, project

from valhalla_audit.flow.ownership.callers import MAX_CALLS
from valhalla_audit.flow.ownership.holders import MAX_HOLDERS

CASES = {}

CASES["paths"] = """
    --- a.c
    #define CHECK(x) do { if ((x) != 0) return -1; } while (0)
    int work(void);
    static const int kOn = 1;
    static int off = 0;
    void freed(void) {
      char *p = malloc(4);  // fate: released
      if (!p) return;
      strcpy(p, "a");
      free(p);
    }
    void never(void) { char *p = malloc(4); p[0] = 0; }  // fate: leak leak/high
    int hidden_return(void) {
      char *p = malloc(4);  // fate: leak-on-path leak-on-path/high
      CHECK(work());
      free(p);
      return 0;
    }
    int cleanup(void) {
      char *p = malloc(4);  // fate: released
      if (work()) goto out;
      work();
    out:
      free(p);
      return 0;
    }
    void correlated(int big, int n) {
      char *p = 0, *q = 0;
      if (big) p = malloc(4);  // fate: released
      if (n > 8) q = malloc(4);  // fate: released
      if (n <= 8) work(); else free(q);
      if (big) free(p);
    }
    void constant(void) {
      char *p = malloc(4);  // fate: released
      if (off) return;
      switch (kOn) { case 1: free(p); break; default: break; }
    }
    void other_pointer(char *q) { char *p = malloc(4); if (p) free(q); }  // fate: leak leak/high
    void aliased(void) { char *p = malloc(4), **at = &p, *q = *at; p = 0; free(q); }  // fate: released
    void looped(int n) {
      char *p = 0;
      while (n--) p = malloc(4);  // fate: leak-on-path leak-on-path/medium
      free(p);
    }
    void variant(void) {
      char *p = malloc(4);  // fate: leak-on-path leak-on-path/high
    #ifdef FAST
      return;
    #endif
      free(p);
    }
    void paired_variants(void) {
    #ifdef BIG
      char *p = malloc(4);  // fate: released
    #endif
    #ifdef BIG
      free(p);
    #endif
    }
    void *declared_twice(void) {
    #ifdef BIG
      void *p = malloc(8);  // fate: returned
    #else
      void *p = malloc(4);  // fate: returned
    #endif
      return p;
    }
    void exits(void) { char *p = malloc(4); if (work()) exit(1); else free(p); }  // fate: released
    void resized(void) {
      char *p = malloc(4);  // fate: leak-on-path leak-on-path/medium
      p = realloc(p, 8);  // fate: released
      free(p);
    }
    void in_union(void) { union U u; u.a = malloc(4); free(u.b); }  // fate: released
    union U { char *a; char *b; };
"""

CASES["devices"] = """
    --- a.cc
    int step();
    int failed(size_t n) {
      void *p = nullptr;
      auto status = rtMalloc(&p, n, 0);  // fate: released
      if (status != RT_ERROR_NONE) return 1;
      aclrtMemset(p, n, 0, n);
      aclrtFree(p);
      return 0;
    }
    int unknown_status(size_t n) {
      void *p;
      if (!IsFine(cudaMalloc(&p, n))) return 1;  // fate: unknown
      cudaFree(p);
      return 0;
    }
    void thrown() {
      cudaStream_t s;
      cudaStreamCreate(&s);  // fate: leak-on-path leak-on-path/high
      if (step()) throw 1;
      cudaStreamDestroy(s);
    }
    void caught() {
      void *p;
      cudaMalloc(&p, 4);  // fate: released
      try { if (step()) throw 1; } catch (...) {}
      cudaFree(p);
    }
    void wrong() { void *p; cudaMalloc(&p, 4); free(p); }  // fate: released wrong-release/high
    void wrong_form() { int *p = new int[4]; delete p; }  // fate: released wrong-release/high
    void twice() { int *p = new int; if (step()) delete p; delete p; }  // fate: released double-release/high
    void nulled() { int *p = new int; if (step()) { delete p; p = nullptr; } delete p; }  // fate: released
    void placed(char *room) { new (room) int; }
"""

CASES["cpython"] = """
    --- a.c
    PyObject *copied(int n) {
      char *p = PyMem_Malloc(n);  // fate: released
      if (UNLIKELY(p == NULL)) return NULL;
      PyObject *made = PyBytes_FromStringAndSize(p, n);  // fate: returned
      PyMem_Free(p);
      return made;
    }
    PyObject *lost(int n) {
      Item *p = PyMem_New(Item, n);  // fate: leak-on-path leak-on-path/high
      if (!p) return NULL;
      if (PyErr_Occurred()) return NULL;
      PyMem_Free(p);
      return NULL;
    }
    void mixed(void) { free(PyMem_RawMalloc(4)); }  // fate: released wrong-release/high
    static char *text_of(PyObject *given) {
      if (PyBytes_Check(given)) return PyBytes_AsString(given);
      return PyMem_Malloc(4);  // fate: leak-on-path
    }
    static void drop(char *p) { PyMem_Free(p); }
    int use(PyObject *given) {
      char *p = text_of(given);  // fate: leak-on-path leak-on-path/medium
      if (PyErr_CheckSignals()) {
        if (!PyBytes_Check(given)) drop(p);
        return -1;
      }
      PyMem_Free(p);
      return 0;
    }
"""

CASES["calls"] = """
    --- lib.h
    void drop(char *p);
    void look(char *p);
    bool give(char **out);
    void maybe(char *p, bool really);
    struct Sink { virtual void take(char *p) = 0; };
    struct Frees : Sink { void take(char *p) override { free(p); } };
    struct Ignores : Sink { void take(char *p) override {} };
    --- lib.cc
    #include "lib.h"
    void drop(char *p) { free(p); }
    void look(char *p) { puts(p); }
    void maybe(char *p, bool really) { if (really) free(p); }
    bool give(char **out) {
      *out = (char *)malloc(4);  // fate: returned
      return *out != nullptr;
    }
    --- a.cc
    #include "lib.h"
    void helper() { drop((char *)malloc(4)); }  // fate: released
    void looked() { char *p = (char *)malloc(4); look(p); }  // fate: leak leak/high
    void outside() { char *p = (char *)malloc(4); Mystery(p); }  // fate: unknown leak/low
    int borrowed(int n) {
      char *p = (char *)malloc(4);  // fate: leak-on-path leak-on-path/medium
      if (Mystery(p)) return 1;
      free(p);
      return 0;
    }
    void taken_on_success() { char *p = (char *)malloc(4); if (Mystery(p)) { free(p); } }  // fate: unknown
    void flagged() { maybe((char *)malloc(4), true); }  // fate: released
    void unsure(bool b) { maybe((char *)malloc(4), b); }  // fate: unknown
    void pointer() { void (*f)(char *) = drop; f((char *)malloc(4)); }  // fate: released
    void virtual_frees() { const Frees s; Sink *b = nullptr; s.take((char *)malloc(4)); }  // fate: released
    void virtual_any(Sink *s) { s->take((char *)malloc(4)); }  // fate: unknown
    void uses() { char *p; if (!give(&p)) return; drop(p); }  // fate: released
    void forgets() { char *p; give(&p); }  // fate: leak leak/high
    static char *make() { return (char *)malloc(4); }  // fate: leak
    void loses() { look(make()); }  // fate: leak leak/high
"""

CASES["owners"] = """
    --- a.cc
    #include <memory>
    int step();
    class Guard { public: Guard(std::function<void()> f); ~Guard(); void Dismiss(); };
    class Holder { public: Holder(int *p) : p_(p) {} ~Holder() { delete p_; } private: int *p_; };
    struct Node { Node(Node *parent) { Register(this); } };
    void smart() { std::unique_ptr<int> p(new int); if (step()) return; }  // fate: owned
    void reset(std::shared_ptr<int> &p) { p.reset(new int); }  // fate: owned
    void given_up() { std::unique_ptr<int> p(new int); p.release(); }  // fate: leak leak/high
    void smart_wrong() { std::unique_ptr<int> p(new int[4]); }  // fate: owned wrong-release/high
    void guarded() {
      int *p = nullptr;
      Guard guard([&] { delete p; });
      p = new int;  // fate: released
      if (step()) return;
    }
    void dismissed() {
      int *p = new int;  // fate: leak leak/high
      Guard guard([&] { delete p; });
      guard.Dismiss();
    }
    void local_lambda() { int *p = new int; auto done = [&] { delete p; }; done(); }  // fate: released
    void callback() { int *p = new int; Later([p] { delete p; }); }  // fate: owned
    void held() { Holder h(new int); }  // fate: released
    auto shared() { int *p = new int; return std::make_shared<Holder>(p); }  // fate: owned
    void registers() { new Node(nullptr); }  // fate: unknown
    int *once() { static int *p = new int; return p; }  // fate: owned
    int &immortal() { static int &n = *new int; return n; }  // fate: owned
    int &handed() { return *new int; }  // fate: returned
    void maybe_null() { int *p = new int, *q = new int(1); if (!q) return; delete p; delete q; }  // fate: released
    int *global = new int;  // fate: owned
    void listed(int n) {
      std::vector<int *> all;
      for (int i = 0; i < n; ++i) all.push_back(new int);  // fate: released
      for (auto *p : all) delete p;
    }
    void unlisted() { std::map<int, int *> all; all[0] = new int; }  // fate: leak leak/high
"""

CASES["members"] = """
    --- k.h
    class Kernel {
     public:
      ~Kernel();
      void Init();
      void Run();
      void Once();
      void Close();
     private:
      void *a_, *b_, *c_, *d_, *e_;
      std::vector<void *> all_;
      bool ready_;
    };
    --- k.cc
    #include "k.h"
    Kernel::~Kernel() { if (b_) cudaFree(a_); a_ = b_ = nullptr; cudaFree(d_); cudaFree(e_); }
    void Kernel::Close() { for (auto p : all_) cudaFree(p); }
    void Kernel::Init() {
      cudaMalloc(&a_, 4);  // fate: owned
      cudaMalloc(&b_, 4);  // fate: leak leak/high
      cudaMalloc(&c_, 4);  // fate: unknown
      Mystery(c_);
      void *p;
      cudaMalloc(&p, 4);  // fate: owned
      all_.emplace_back(p);
    }
    void Kernel::Run() { cudaMalloc(&d_, 4); }  // fate: leak-on-path overwritten/medium
    void Kernel::Once() { if (ready_) return; cudaMalloc(&e_, 4); ready_ = true; }  // fate: owned
    void drive(Kernel &k, int n) { for (int i = 0; i < n; ++i) { k.Run(); k.Once(); } }
    void each(std::vector<Kernel *> &all) { for (auto *k : all) k->Init(); }
    static char *name, *table;
    void set_name() { name = strdup("x"); }  // fate: leak leak/medium
    void set_table() { if (!table) table = strdup("x"); }  // fate: owned
"""

CASES["shared fields"] = """
    --- a.cc
    struct Inner { Inner(int *p) : p_(p) {} ~Inner() { delete p_; } int *p_; };
    struct Buffers {
      Buffers(std::vector<int *> &all) : all_(all) {}
      void Add() { all_.push_back(new int); }  // fate: unknown
      Inner *Wrap() { kept_ = new int; inner_.reset(new Inner(kept_)); return nullptr; }  // fate: owned
      void Open() { file_ = (char *)malloc(4); }  // fate: owned
      void Close() { if (file_) { free(file_); file_ = nullptr; } }
      std::vector<int *> &all_;
      std::unique_ptr<Inner> inner_;
      int *kept_;
      char *file_;
    };
    #ifdef WINDOWS
    void put(void *p) { _aligned_free(p); }
    #else
    void put(void *p) { free(p); }
    void use() { put(malloc(4)); }  // fate: released
    #endif
"""

CASES["declared"] = """
    --- valhalla.toml
    extends = ["cpython-references"]
    [[allocator]]
    family = "pool"
    names = ["Pool::Take"]
    [[releaser]]
    family = "pool"
    names = ["Pool::Give"]
    --- a.cc
    struct Pool { void *Take(int); void Give(void *); };
    struct Queue { void *Take(int); };
    void pooled(Pool &pool) { pool.Give(pool.Take(4)); }  // fate: released
    void dropped(Pool &pool, Queue &queue) {
      pool.Take(4);  // fate: leak leak/high
      queue.Take(4);
    }
    PyObject *pair(PyObject *first) {
      PyObject *tuple = PyTuple_New(2);  // fate: leak-on-path leak-on-path/high
      PyObject *second = PyLong_FromLong(1);  // fate: owned
      if (!second) return NULL;
      PyTuple_SET_ITEM(tuple, 1, second);
      Py_INCREF(first);  // fate: owned
      PyTuple_SET_ITEM(tuple, 0, first);
      return tuple;
    }
"""


def fates(opened):
    return {
        (each.row.path, each.row.line): " ".join(
            [each.row.verdict, *(f"{f.rule.removeprefix('memory-')}/{f.confidence}" for f in each.findings)]
        )
        for each in opened.allocations
    }


@pytest.mark.parametrize("name", CASES)
def test_verdicts(tmp_path, name):
    with project(tmp_path, CASES[name]) as opened:
        assert set(fates(opened).items()) ^ set(marked(CASES[name], "fate").items()) == set()


def test_what_is_too_many_calls_deep_is_unknown(tmp_path):
    chain = "".join(f"void pass{n}(void *p) {{ pass{n - 1}(p); }}\n" for n in range(1, 6))
    uses = "void near() { pass4(malloc(4)); }\nvoid far() { pass5(malloc(4)); }\n"
    with project(tmp_path, f"--- a.cc\nvoid pass0(void *p) {{ free(p); }}\n{chain}{uses}") as opened:
        assert [each.row.verdict for each in opened.allocations] == ["released", "unknown"]


def test_a_wrapper_with_too_many_calls_says_so_and_takes_no_verdict_from_them(tmp_path):
    calls = "".join(f"void use{n}() {{ make(); }}\n" for n in range(MAX_CALLS + 1))
    with project(tmp_path, f"--- a.cc\nvoid *make() {{ return malloc(4); }}\n{calls}") as opened:
        wrapper, *callers = (each.row for each in opened.allocations)
    assert (wrapper.verdict, len(callers)) == ("returned", MAX_CALLS)
    assert f"more than {MAX_CALLS} calls" in wrapper.steps[-1].note


def test_a_file_with_a_namesake_of_a_wrapper_calls_the_wrapper_only_if_it_declares_it(tmp_path):
    sketch = """
        --- a.cc
        void *make(int size) { return malloc(size); }  // fate: leak
        --- own.cc
        void *make(long size) { return 0; }
        void own() { make(4); }
        --- both.cc
        void *make(int size);
        void *make(int rows, int columns) { return 0; }
        void both() { make(4); make(2, 2); }  // fate: leak leak/high
    """
    with project(tmp_path, sketch) as opened:
        assert fates(opened) == marked(sketch, "fate")


def test_a_field_with_too_many_users_is_unknown(tmp_path):
    uses = "".join(f"int use{n}(Box *box) {{ return box->data[0]; }}\n" for n in range(MAX_HOLDERS + 1))
    box = "struct Box { char *data; void fill() { data = (char *)malloc(4); } };"
    with project(tmp_path, f"--- a.cc\n{box}\n{uses}") as opened:
        assert [each.row.verdict for each in opened.allocations] == ["unknown"]


def test_a_release_inside_a_macro_or_a_second_call_in_another_file_is_found(tmp_path):
    sketch = """
        --- box.h
        #define DROP(box) free((box)->data)
        struct Box { char *data; void fill(); };
        --- box.cc
        #include "box.h"
        void Box::fill() { data = (char *)malloc(4); }  // fate: leak-on-path overwritten/medium
        --- use.cc
        #include "box.h"
        void drop(Box *box) { DROP(box); }
        void twice(Box *box) { box->fill(); box->fill(); }
    """
    with project(tmp_path, sketch) as opened:
        assert fates(opened) == marked(sketch, "fate")


def test_a_function_with_too_many_sites_to_follow_gives_unknowns(tmp_path):
    steps = "".join(f"void *p{n} = malloc(4); if (!p{n}) return;\n" for n in range(400))
    with project(tmp_path, f"--- a.cc\nvoid crowded() {{\n{steps}}}\n") as opened:
        assert [each.row.verdict for each in opened.allocations] == ["unknown"] * 400


def test_a_reference_taken_after_a_callee_stores_the_object_is_no_leak(tmp_path):
    sketch = """
        --- a.c
        typedef struct { PyObject *dict; long size; } Context;
        static void store(PyObject *d, Context *c) { c->dict = d; }
        static void pass_on(Context *c, PyObject *d) { PyObject *alias = d; store(alias, c); }
        static void steal(PyObject *list, PyObject *d) { PyList_SET_ITEM(list, 0, d); }
        static void look(PyObject *d, Context *c) { c->size = PyDict_Size(d); }
        void stored(PyObject *o, Context *c) { store(o, c); Py_INCREF(o); }  // fate: unknown
        void deeper(PyObject *o, Context *c) { pass_on(c, o); Py_INCREF(o); }  // fate: unknown
        void stolen(PyObject *o, PyObject *list) { steal(list, o); Py_INCREF(o); }  // fate: unknown
        void looked(PyObject *o, Context *c) { look(o, c); Py_INCREF(o); }  // fate: leak leak/medium
        PyObject *given(PyObject *o, Context *c) { store(o, c); Py_INCREF(o); return o; }  // fate: returned
    """
    with project(tmp_path, sketch) as opened:
        assert fates(opened) == marked(sketch, "fate")


def test_an_early_return_is_as_sure_on_the_line_of_the_last_one(tmp_path):
    sketch = """
    --- a.c
    int a(int n) { void *p = malloc(n); if (n) return 1; free(p); return 0; }  // fate: leak-on-path leak-on-path/high
    int b(int n) { void *p = malloc(n); if (n) free(p); return 0; }  // fate: leak-on-path leak-on-path/medium
    """
    with project(tmp_path, sketch) as opened:
        assert fates(opened) == marked(sketch, "fate")


@pytest.mark.parametrize("count", [20, 600])
def test_many_unrelated_ifdefs_hide_no_release(tmp_path, count):
    blocks = "".join(f"#ifdef A{n}\nwork({n});\n#endif\n" for n in range(count))
    paired = f"#ifdef B\nfree(p);\n#endif\n{blocks}#ifndef B\nfree(p);\n#endif\n"
    with project(tmp_path, f"--- a.c\nvoid f(void) {{\nchar *p = malloc(4);\n{paired}}}\n") as opened:
        assert fates(opened) == {("a.c", 2): "released"}
