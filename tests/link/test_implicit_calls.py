"""Calls that C++ makes without their being written."""

import pytest
from support import edges
from witnessing import check_witnessed

RANGES = {
    "members": """
        --- a.cc
        struct Row { void Show() {} };  // reaches
        struct Cursor {
          bool operator!=(const Cursor &) const { return true; }  // reaches
          bool operator==(const Cursor &) const { return true; }
          Cursor &operator++() { return *this; }  // reaches
          Cursor operator++(int) { return *this; }
          Row &operator*() const { return *row; }  // reaches
          Row *row; };
        struct Table {
          Cursor begin() { return {}; }  // reaches
          Cursor begin() const { return {}; }
          Cursor end() { return {}; }  // reaches
          Cursor end() const { return {}; } };
        void Main(Table &table) { for (auto &row : table) row.Show(); }
    """,
    "const, through a pointer and a base": """
        --- a.cc
        struct Base {
          int *begin() { return 0; }
          const int *begin() const { return 0; }  // reaches
          const int *end() const { return 0; } };  // reaches
        struct Table : Base {};
        void Main(const Table *table) { for (int each : *table) {} }
    """,
    "free functions and a sentinel": """
        --- a.cc
        namespace n {
        struct Other {}; struct Table {}; struct Cursor {}; struct Last {};
        Cursor begin(Table &) { return {}; }  // reaches
        Cursor begin(Other &) { return {}; }
        Last end(Table &) { return {}; }  // reaches
        bool operator==(const Cursor &, Last) { return true; }  // reaches
        bool operator==(const Cursor &, const Cursor &) { return true; }
        bool operator!=(const Other &, const Other &) { return true; } }
        void Main(n::Table &table) { for (auto each : table) {} }
    """,
    "a standard container": """
        --- a.cc
        struct Row { void begin() {} };
        void Main(std::vector<Row> &rows) { for (auto &row : rows) {} }
    """,
}

SLOT = """--- slot.h
struct Slot {
  Slot() {}  {0}
  explicit Slot(int row) {}  {1}
  Slot(int row, int column) {}  {2}
  explicit Slot(const char *name) {}  {name}
};
using Slots = std::vector<Slot>;
Slots &AllSlots();
template <class T, class... A> std::unique_ptr<T> Own(A &&...a) {  {own}
  return std::unique_ptr<T>(new T(std::forward<A>(a)...)); }
template <class T> struct Pool {
  template <class... A> static T *Make(A &&...a) { return new T{std::forward<A>(a)...}; } };  {pool}
template <class T, class... A> T *Pooled(A... a) { return Pool<T>::Make(a...); }  {pooled}
--- a.cc
#include "slot.h"
"""

CONSTRUCTION = {
    "member initialisers and default construction": """
        --- a.h
        struct Lock {
          Lock() {}  // reaches
          explicit Lock(int) {} };
        struct Log {
          Log() {}
          explicit Log(int) {} };  // reaches
        struct Spare { Spare() {} };
        struct Cell { Cell() {} };  // reaches
        typedef Cell Unit;
        struct Engine {
          Engine();
          Lock lock;
          Log log;
          Unit units[2];
          Spare *spare; Spare &borrowed; static Spare shared; std::vector<Spare> spares;
          union { Spare variant; int none; }; };
        --- a.cc
        #include "a.h"
        Engine::Engine() : log(1), borrowed(shared) {}  // reaches
        void Main() { new Engine; }
    """,
    "default member initialisers": """
        --- a.cc
        int Count() { return 1; }  // reaches
        int Overridden() { return 1; }
        struct Log {
          Log() {}
          Log(int, int) {}  // reaches
          Log(const char *) {} };  // reaches
        struct Engine {
          Engine() : other(0) {}  // reaches
          int count = Count();  // reaches
          int other = Overridden();
          int plain = 3;
          Log log{1, 2};
          Log named = "x"; };
        void Main() { new Engine; }
    """,
    "implicit and defaulted constructors": """
        --- a.h
        int Count();
        struct Lock { Lock() {} };  // reaches
        struct Base { Base() {} };  // reaches
        struct Inner { Lock lock;
          int count = Count(); };  // reaches
        struct Middle : Base { Middle() = default; Inner inner; };
        struct Outer { Outer(); Middle middle; };
        --- a.cc
        #include "a.h"
        int Count() { return 1; }  // reaches
        Outer::Outer() = default;
        void Main() { Outer outer; }
    """,
    "a delegating constructor leaves the fields to the other": """
        --- a.cc
        struct Lock {
          Lock() {}
          Lock(int) {} };  // reaches
        struct Engine {
          Engine() : Engine(1) {}  // reaches
          Engine(int n) : lock(n) {}  // reaches
          Lock lock; };
        void Main() { new Engine(); }
    """,
    "an inherited constructor": """
        --- a.cc
        struct Lock { Lock() {} };  // reaches
        struct Base {
          Base() {}
          Base(int) {} };  // reaches
        struct Engine : Base { using Base::Base; Lock lock; };
        void Main() { new Engine(1); }
    """,
    "a type on another line": """
        --- a.cc
        struct Lock {
          Lock() {}  // reaches
          Lock(int) {} };  // reaches
        void Main() {
          Lock first,
               second{1};
          new (std::nothrow)
              Lock(2); }
    """,
    "aggregates and copies": """
        --- a.cc
        struct Given { Given() {} };
        struct Left { Left() {} };  // reaches
        struct Named { Named() {} };  // reaches
        struct Pair { Given given; int n; Left left; };
        struct Options { Named named; Given given; };
        struct Copied { int n; Given given; };
        void Main(Given &given, Copied &copied) {
          Pair pair{given, 1}; Options options{.given = given}; Copied copy(copied); }
    """,
    "a field whose class is a template's argument": """
        --- a.cc
        struct Lock { Lock() {} };  // reaches
        template <class T> struct Box {
          Box() {}  // reaches
          T held; };
        void Main() { Box<Lock> box; }
    """,
}

DESTRUCTION = {
    "after a written destructor": """
        --- a.cc
        struct Lock { ~Lock() {} };  // reaches
        struct Base { ~Base() {} };  // reaches
        struct Second { ~Second() {} };  // reaches
        struct Spare { ~Spare() {} };
        struct Engine : Base, Second {
          ~Engine() {}  // reaches
          Lock lock;
          Spare *spare; Spare &borrowed; static Spare shared; std::weak_ptr<Spare> weak; std::vector<Spare *> spares;
          union { Spare variant; int none; }; };
        void Main(Engine *engine) { delete engine; }
    """,
    "implicit and defaulted destructors": """
        --- a.cc
        struct Lock { ~Lock() {} };  // reaches
        struct Cell { ~Cell() {} };  // reaches
        struct Inner { Lock lock; };
        struct Outer { ~Outer() = default; Inner inner; Cell cells[4]; };
        void Main() { Outer outer; }
    """,
    "owners and containers": """
        --- a.cc
        struct A { ~A() {} };  // reaches
        struct B { ~B() {} };  // reaches
        struct C { ~C() {} };  // reaches
        struct D { ~D() {} };
        struct Closer { void operator()(D *) {} };  // reaches
        struct Node { std::unique_ptr<Node> next; std::unique_ptr<A> a; std::map<int, std::unique_ptr<B>> b;
          std::optional<C> c; std::unique_ptr<D, Closer> d; };
        void Main() { Node node; }
    """,
    "a private implementation": """
        --- a.h
        struct Engine { ~Engine(); struct Impl; std::unique_ptr<Impl> impl; };
        --- a.cc
        #include "a.h"
        struct Engine::Impl { ~Impl() {} };  // reaches
        Engine::~Engine() = default;
        --- main.cc
        #include "a.h"
        void Main(Engine *engine) { delete engine; }
    """,
    "subclasses of a base with a virtual destructor": """
        --- a.cc
        struct Lock { ~Lock() {} };  // reaches
        struct Spare { ~Spare() {} };
        struct Base { virtual ~Base() = default; };
        struct Written : Base { ~Written() override {} };  // reaches
        struct Implicit : Base { Lock lock; };
        struct Plain {};
        struct Hidden : Plain { Spare spare; };
        void Main() { std::unique_ptr<Base> base; std::unique_ptr<Plain> plain; }
    """,
    "a template that holds ever larger instances of itself": """
        --- a.cc
        struct Lock { ~Lock() {} };  // reaches
        template <class T> struct Deep { Lock lock; std::unique_ptr<Deep<Deep<T>>> next; };
        void Main() { Deep<int> deep; }
    """,
}

SKETCHES = RANGES | CONSTRUCTION | DESTRUCTION


@pytest.mark.parametrize("kind", SKETCHES)
def test_reaches_exactly(tmp_path, kind):
    assert not check_witnessed(tmp_path, SKETCHES[kind], "Main").stops


@pytest.mark.parametrize(
    ("parameter", "statement", "reached"),
    [
        ("std::vector<Slot> &v", "v.emplace_back(1, 2)", "2"),
        ("Slots &v", "v.emplace_back()", "0"),
        ("Slots &v", 'v.emplace(v.begin(), "a")', "name"),
        ("std::deque<Slot> *v", "v->emplace_front(1)", "1"),
        ("std::set<Slot> &v", "v.emplace(1, 2)", "2"),
        ("std::optional<Slot> &v", "v.emplace(1)", "1"),
        ("std::variant<int, Slot> &v", "v.emplace<Slot>(1)", "1"),
        ("std::map<int, Slot> &v", "v.try_emplace(7, 1, 2)", "2"),
        ("std::map<int, Slot> &v", "v.try_emplace(v.end(), 7)", "0"),
        ("std::map<int, Slot> &v", 'v.emplace(7, "a")', "name"),
        ("std::map<int, Slot> &v", "v.emplace(std::piecewise_construct, std::tuple(7), std::tuple(1, 2))", "2"),
        ("std::map<int, Slot> &v", "v[7]", "0"),
        ("std::map<int, Slots> &v", "auto &row = v[7]; row.emplace_back(1)", "1"),
        ("Slots &v, Slot &slot", "v.emplace_back(slot)", ""),
        ("std::vector<Slot *> &v", "v.emplace_back()", ""),
        ("", "Own<Slot>(1, 2)", "own 2"),
        ("", 'Own<Slot>(); Own<Slot>("a")', "own 0 name"),
        ("", "Pool<Slot>::Make(1)", "pool 1"),
        ("", "Pooled<Slot>(1, 2)", "pooled pool 2"),
    ],
)
def test_forwarded_arguments_choose_the_constructor(tmp_path, parameter, statement, reached):
    sketch = SLOT + f"void Main({parameter}) {{\n  {statement}; }}\n"
    for mark in ("0", "1", "2", "name", "own", "pool", "pooled"):
        sketch = sketch.replace(f"{{{mark}}}", "// reaches" if mark in reached.split() else "")
    assert not check_witnessed(tmp_path, sketch, "Main").stops


def test_what_an_owner_may_not_hold_is_only_possible(tmp_path):
    sketch = """
        --- a.cc
        struct A { ~A() {} };  // reaches
        struct B { ~B() {} };  // reaches
        struct Holder { A a; std::unique_ptr<B> b; };
        void Main() { Holder holder; }
    """
    found = edges(check_witnessed(tmp_path, sketch, "Main"))
    assert (found["Main", "A::~A"].confidence, found["Main", "B::~B"].confidence) == ("exact", "possible")


def test_a_field_brings_its_condition(tmp_path):
    sketch = """
        --- a.cc
        struct Timer { ~Timer() {} };  // reaches
        struct Engine {
        #ifdef PROFILE
          Timer timer;
        #endif
        };
        void Main() { Engine engine; }
    """
    assert [edge.condition for edge in check_witnessed(tmp_path, sketch, "Main").edges] == ["defined(PROFILE)"]


def test_too_many_subclasses_with_fields_to_destroy_are_a_stop(tmp_path):
    subclasses = "".join(f"struct S{number} : Base {{ Lock lock; }};\n" for number in range(17))
    sketch = f"""--- a.cc
struct Lock {{ ~Lock() {{}} }};
struct Base {{ virtual ~Base() = default; }};
struct Written : Base {{ ~Written() {{}} }};  // reaches
{subclasses}void Main(Base *base) {{ delete base; }}
"""
    (stop,) = check_witnessed(tmp_path, sketch, "Main").stops
    assert (stop.name, stop.reason, len(stop.candidates)) == ("Base::~Base", "dynamic", 17)
