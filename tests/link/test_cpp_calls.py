import pytest
from support import check_trace, edges, trace

SKETCHES = {
    "namespaces and using": """
        --- a.cc
        namespace a { void F() {} void G() {} }
        namespace b { void F() {}  // reaches
          namespace deep { void H() {} }  // reaches
          inline namespace v1 { void I() {} } }  // reaches
        namespace c { void G() {} }  // reaches
        namespace d = b::deep;
        using namespace b;
        void Main() { using c::G; F(); G(); d::H(); b::v1::I(); }
    """,
    "an inner name hides an outer": """
        --- a.cc
        void F() {}
        namespace n { void F() {}
          struct S { void F() {}  // reaches
            void Main() { F(); } }; }
    """,
    "argument-dependent lookup": """
        --- a.cc
        namespace n { struct S {};
          void Show(const S &) {} }  // reaches
        void Main(n::S &s) { Show(s); }
    """,
    "only what is included": """
        --- one/util.h
        int Scale(int);
        --- one/util.cc
        #include "util.h"
        int Scale(int x) { return x; }  // reaches
        --- two/util.cc
        static int Scale(int x) { return -x; }
        int Other() { return 0; }
        --- main.cc
        #include "one/util.h"
        int Main() { return Scale(1) + Other(); }
    """,
    "two classes of one name": """
        --- old/pool.h
        struct Pool { void Take(); };
        --- old/pool.cc
        #include "pool.h"
        void Pool::Take() {}
        --- new/pool.h
        struct Pool { void Take(); };
        --- new/pool.cc
        #include "pool.h"
        void Pool::Take() {}  // reaches
        --- main.cc
        #include "new/pool.h"
        void Main(Pool *pool) { pool->Take(); }
    """,
    "overloads by count, type, default and constness": """
        --- a.cc
        struct Base {}; struct Heir : Base {}; struct Other {};
        void F(int, int, int mode = Mode::kFast);
        void F(int, int, int) {}  // reaches
        void F(int) {}
        void F(const std::string &) {}  // reaches
        void G(const Base &) {}  // reaches
        void G(const Other &) {}
        void H(float) {}
        void H(std::shared_ptr<Base>) {}  // reaches
        struct S { int At() { return 0; }
          int At() const { return 1; } };  // reaches
        void Main(const Heir &heir, const S &s, std::shared_ptr<Heir> p) { F(1, 2); F("x"); G(heir); s.At(); H(p); }
    """,
    "typedefs, smart pointers, auto and containers": """
        --- a.cc
        struct Decoy { void A() {} void B() {} void C() {} void D() {} void E() {} };
        struct T {
          void A() {}  // reaches
          void B() {}  // reaches
          void C() {}  // reaches
          void D() {}  // reaches
          void E() {}  // reaches
        };
        typedef std::shared_ptr<T> Ptr;
        using Table = std::map<int, std::vector<Ptr>>;
        void Main(Table &table, std::weak_ptr<T> weak) {
          auto found = table.find(1);
          found->second[0]->A();
          for (auto &[key, list] : table) for (const auto &each : list) each->B();
          (*table.at(2).front()).C();
          if (auto held = weak.lock()) held.get()->D();
          std::dynamic_pointer_cast<T>(Unknown())->E();
        }
    """,
    "templates": """
        --- a.cc
        struct Decoy { void Run() {} };
        struct Job { void Run() {} };  // reaches
        struct Step { void operator()() {} };  // reaches
        template <class T> struct Holder { T *operator->() { return p; } T *p; };
        template <class F> void Apply(F &f) { f(); }  // reaches
        template <class T> int Width() { return 0; }
        template <> int Width<Job>() { return 1; }  // reaches
        void Main(Holder<Job> &job, Step &step) { job->Run(); Apply(step); Width<Job>(); }
    """,
    "constructors and destructors": """
        --- a.cc
        struct Base { Base() {}  // reaches
          ~Base() {} };  // reaches
        struct Guard : Base { Guard() {}
          explicit Guard(int) {}  // reaches
          ~Guard() {} };  // reaches
        struct Made { Made(int, int) {}  // reaches
          ~Made() {} };
        struct Gone { ~Gone() {} };  // reaches
        void Main(int n, Gone *gone, Guard &other) { Guard guard(n); std::make_shared<Made>(1, 2); delete gone; }
    """,
    "a method that ends in a semicolon": """
        --- a.cc
        void F() {}  // reaches
        struct S { void Main() { F();; }; };
    """,
    "an object by value is not dispatched": """
        --- a.cc
        struct Base { virtual void F() {}  // reaches
          void Go() { F(); } };  // reaches
        struct Heir : Base { void F() override {} };
        void Main() { Base base; base.Go(); }
    """,
    "a table of member pointers": """
        --- a.cc
        struct K {
          using Fn = void (K::*)();
          void Small() {}  // reaches
          void Large() {}  // reaches
          void Unlisted() {}
          void Init(int i) { run_ = table_[i].second; }
          void Main() { (this->*run_)(); }
          Fn run_;
          static std::vector<std::pair<int, Fn>> table_;
        };
        std::vector<std::pair<int, K::Fn>> K::table_ = {{1, &K::Small}, {2, &K::Large}};
    """,
    "one column of a table": """
        --- a.c
        static void open_a(void) {}  // reaches
        static void close_a(void) {}
        struct ops { void (*open)(void); void (*close)(void); };
        static struct ops table[] = {{open_a, close_a}};
        void Main(int i) { table[i].open(); }
    """,
    "lambdas, threads and launches": """
        --- a.cu
        void Queued() {}  // reaches
        void Threaded() {}  // reaches
        __global__ void Kernel(float *x) {}  // reaches
        void Main(Queue &q) { q.Push([=]() { Queued(); }); std::thread t(&Threaded); Kernel<<<1, 2, 0, s>>>(x); }
    """,
    "macros are expanded": """
        --- m.h
        #define RUN(name) do { Run##name(); } while (0)
        #define CHECK(x) if (!(x)) Fail(#x)
        #define GETTER(name) int name() { return 1; }
        void RunFast() {}  // reaches
        void RunSlow() {}
        void Fail(const char *) {}  // reaches
        --- a.cc
        #include "m.h"
        struct S {
          GETTER(size)  // reaches
        };
        bool Ready() { return true; }  // reaches
        void Main(S &s) { RUN(Fast); CHECK(Ready()); s.size(); }
    """,
    "macros that the tree does not define": """
        --- a.cc
        int A() { return 0; }  // reaches
        int B() { return 0; }  // reaches
        int C() { return 0; }  // reaches
        int Main() {
          BEGIN_GUARD
          CHECK_OR(x, return A());
          CASE(DT_INT8, int8_t, B())
          LOG("%" PRId64 "\\n", C());
        }
    """,
    "conditions that contradict": """
        --- a.cc
        void OnlyCpu() {}
        void OnlyGpu() {}  // reaches
        void Inner() {  // reaches
        #ifndef GPU
          OnlyCpu();
        #else
          OnlyGpu();
        #endif
        }
        void Main() {
        #ifdef GPU
          Inner();
        #endif
        }
    """,
}


@pytest.mark.parametrize("kind", SKETCHES)
def test_reaches_exactly(tmp_path, kind):
    check_trace(tmp_path, SKETCHES[kind], "Main")


def test_overriders_are_possible(tmp_path):
    sketch = """
        --- a.cc
        struct Base { virtual void F(int) = 0; };
        struct One : Base { void F(int) override {} };  // reaches
        struct Two : One { void F(int) {}  // reaches
          void F(const char *) {} };
        struct Stranger { void F(int) {} };
        void Main(Base &base) { base.F(1); }
    """
    chain = check_trace(tmp_path, sketch, "Main")
    assert {(edge.kind, edge.confidence) for edge in chain.edges} == {("virtual", "possible")}


@pytest.mark.parametrize(
    ("code", "name", "reason", "candidates"),
    [
        ("struct A { void Go() {} };\nvoid Main() { Get()->Go(); }", "Go", "dynamic", 0),
        ("void F(A) {}\nvoid F(B) {}\nvoid Main() { F(Get()); }", "F", "ambiguous", 2),
        ("void F();\nvoid Main() { F(); }", "F", "external", 1),
        ("void Main(void (*f)()) { f(); }", "f", "dynamic", 0),
        ("template <class T> void Main(T t) { t.Go(); }\nstruct A { void Go() {} };", "?::Go", "dynamic", 0),
    ],
)
def test_what_is_not_known_is_a_stop(tmp_path, code, name, reason, candidates):
    chain = trace(tmp_path, f"--- a.cc\n{code}\n", "Main")
    assert not chain.edges
    assert (name.removeprefix("?::"), reason, candidates) in [
        (s.name, s.reason, len(s.candidates)) for s in chain.stops
    ]


TWINS = """
    --- a.cc
    #if VERSION >= 2
    void F() {}
    #elif defined(OLD)
    void F() {}
    #endif
    void Main() { F(); }
"""


@pytest.mark.parametrize(
    ("request_", "conditions"),
    [
        ({}, ["VERSION >= 2", "!(VERSION >= 2) && defined(OLD)"]),
        ({"defines": ("VERSION=3",)}, ["VERSION >= 2"]),
        ({"undefines": ("VERSION",)}, ["!(VERSION >= 2) && defined(OLD)"]),
        ({"undefines": ("VERSION", "OLD")}, []),
    ],
)
def test_every_branch_is_read_until_the_user_narrows(tmp_path, request_, conditions):
    assert [node.condition for node in trace(tmp_path, TWINS, "Main", request_).nodes[1:]] == conditions


def test_an_edge_through_a_macro_cites_its_definition(tmp_path):
    sketch = "--- a.cc\nvoid F() {}\n#define GO() \\\n  F()\nvoid Main() {\n  GO();\n}\n"
    edge = edges(trace(tmp_path, sketch, "Main"))["Main", "F"]
    assert (edge.line, edge.token, [step.line for step in edge.via]) == (5, "GO", [3])


def test_overloads_of_an_entry_are_all_traced(tmp_path):
    sketch = "--- a.cc\nvoid A() {}\nvoid B() {}\nvoid Main(int) { A(); }\nvoid Main() { B(); }\n"
    assert {"A", "B"} <= {node.name for node in trace(tmp_path, sketch, "Main").nodes}


def test_a_macro_that_explodes_is_cut_short(tmp_path):
    macros = "".join(f"#define M{n} M{n - 1} M{n - 1}\n" for n in range(1, 40))
    sketch = f"--- a.cc\n#define M0 x++;\n{macros}void F() {{}}\nvoid Main() {{ M39; F(); }}\n"
    chain = trace(tmp_path, sketch, "Main")
    assert ("Main", "F") in edges(chain)
    assert [stop.reason for stop in chain.stops] == ["budget"]


def test_an_alias_that_names_itself_ends(tmp_path):
    sketch = (
        "--- a.cc\nstruct S { using A = A::B; using C = D; using D = C; void Main(A::X a, C c) { a.F(); c.G(); } };\n"
    )
    assert not trace(tmp_path, sketch, "Main").edges


def test_a_line_break_in_a_macro_moves_no_line(tmp_path):
    sketch = '--- a.cc\nvoid F() {}\n#define GO(x) x; /* one \\\n two */\nvoid Main() { GO(0) G(R"(\n)"); F(); }\n'
    assert edges(trace(tmp_path, sketch, "Main"))["Main", "F"].line == 5


@pytest.mark.parametrize("twins", [("char *", "const char *"), ("S &&", "const S &")])
def test_overloads_that_differ_only_in_how_they_take_an_argument_are_each_possible(tmp_path, twins):
    declared = "".join(f"void F({each}x);\n" for each in twins)
    defined = "".join(f"void F({each}x) {{}}\n" for each in twins)
    sketch = f'--- f.h\nstruct S {{}};\n{declared}--- f.cc\n#include "f.h"\n{defined}'
    chain = trace(tmp_path, sketch + f'--- a.cc\n#include "f.h"\nvoid Main({twins[1]}x) {{ F(x); }}\n', "Main")
    assert [edge.confidence for edge in chain.edges] == ["possible", "possible"]
    assert chain.stops == []
