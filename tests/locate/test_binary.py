import subprocess

import pytest
from demo_build import require
from support import marked, project

from valhalla_audit.locate.binary import Binary, CodePlace, is_same_file, presence
from valhalla_audit.locate.demangled import plain_name
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline.locating import locate

SOURCE = """\
#include <string>
namespace mill {
static int Hidden(int x) { return x * 3; }
int Grind(int x) { return Hidden(x); }
int Grind(float x) { return 2; }
struct Wheel { Wheel(); std::string Name() const; };
Wheel::Wheel() {}
std::string Wheel::Name() const { return ""; }
namespace old { int Grind() { return 0; } }
}
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    require("g++", "nm", "addr2line", "strip")
    folder = tmp_path_factory.mktemp("mill")
    (folder / "mill.cc").write_text(SOURCE)
    subprocess.run(["g++", "-g", "-shared", "-fPIC", "mill.cc", "-o", "debug.so"], cwd=folder, check=True)
    subprocess.run(["strip", "debug.so", "-o", "stripped.so"], cwd=folder, check=True)
    return Binary(folder / "debug.so"), Binary(folder / "stripped.so")


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("main", "main"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("helper.isra.0", "helper"),
        ("a::B::f[abi:cxx11](int) const &", "a::B::f"),
        ("a::(anonymous namespace)::f(void (*)(int)) [clone .constprop.0]", "a::f"),
        ("std::vector<int, std::allocator<int> > const& a::B<unsigned long>::f<2>(int)", "a::B::f"),
        ("decltype ({parm#1}->g()) a::f<X>(X)", "a::f"),
        ("a::B::~B()", "a::B::~B"),
        ("a::B::operator()(int) const", "a::B::operator()"),
        ("bool a::operator< <int>(X<int>)", "a::operator<"),
        ("a::B::operator->() const", "a::B::operator->"),
        ("a::B::operator bool() const", "a::B::operator bool"),
        ("operator new(unsigned long)", "operator new"),
        ("a::operator_table::get(int)", "a::operator_table::get"),
        ("a::f(int) const::{lambda(int)#1}::operator()(int) const", "a::f::<lambda>"),
        ("a::f()::Local::g()", "a::f::Local::g"),
        ("non-virtual thunk to a::B::f()", "a::B::f"),
    ],
)
def test_plain_name(symbol, name):
    assert plain_name(symbol) == name


def test_debug_build_gives_each_overload_its_line(libraries):
    debug, _ = libraries
    assert [(found.signature, found.debug_line) for found in debug.find("mill::Grind")] == [
        ("mill::Grind(int)", 4),
        ("mill::Grind(float)", 5),
    ]
    assert [len(debug.find(name)) for name in ("Grind", "rind", "Wheel::Wheel", "Wheel::Name")] == [3, 0, 1, 1]
    assert is_same_file(debug.find("Hidden")[0].debug_path, "mill.cc")
    assert (debug.has_lines, presence(debug.find("Gone"), [debug])) == (True, "absent")


def test_stripped_build_has_addresses_and_proves_no_absence(libraries):
    debug, stripped = libraries
    assert [(found.address, found.debug_line) for found in stripped.find("mill::Grind")] == [
        (found.address, 0) for found in debug.find("mill::Grind")
    ]
    assert (stripped.has_lines, presence(stripped.find("Hidden"), [stripped])) == (False, "unknown")


def test_a_build_without_its_local_symbols_proves_no_absence(libraries):
    folder = libraries[0].path.parent
    subprocess.run(["strip", "-x", "debug.so", "-o", "global.so"], cwd=folder, check=True)
    binary = Binary(folder / "global.so")
    assert [presence(binary.find(name), [binary]) for name in ("mill::Grind", "Hidden")] == ["present", "unknown"]


def test_hidden_function_is_not_named_after_its_neighbour(libraries):
    debug, stripped = libraries
    address = debug.find("Hidden")[0].address + 1
    assert debug.places([address])[address][0].name == "mill::Hidden"
    assert stripped.places([address]) == {address: [CodePlace()]}


def test_static_archive(libraries):
    folder = libraries[0].path.parent
    subprocess.run("g++ -c mill.cc && ar rc mill.a mill.o", shell=True, cwd=folder, check=True)
    assert Binary(folder / "mill.a").defines(["mill::Grind", "mill::Gone"]) == {"mill::Grind"}


def test_what_is_no_library_is_refused(tmp_path):
    require("nm")
    (tmp_path / "notes.so").write_text("not a library")
    with pytest.raises(InputError, match="format not recognized"):
        Binary(tmp_path / "notes.so")
    with pytest.raises(InputError, match="no such library"):
        Binary(tmp_path / "gone.so")


OVERLOADS = """\
#include <cstddef>
#include <vector>
namespace mill {
struct Grain {};
using Corn = Grain;
struct Mill { int Grind(); int Grind() const; int Grind(unsigned n); };
int Mill::Grind() { return 0; }  // is: ()
int Mill::Grind() const { return 0; }  // is: () const
int Mill::Grind(unsigned int n) { return 0; }  // is: (unsigned int)
int Grind(const int x) { return 0; }  // is: (int)
int Grind(char *) { return 0; }  // is: (char*)
int Grind(const char *text) { return 0; }  // is: (char const*)
int Grind(const Corn &corn) { return 0; }  // is: (mill::Grain const&)
int Grind(const std::vector<int> &all) { return 0; }  // is: (std::vector<int, std::allocator<int> > const&)
int Grind(const std::vector<float> &all) { return 0; }  // is: (std::vector<float, std::allocator<float> > const&)
int Grind(std::size_t n, float) { return 0; }  // is: (unsigned long, float)
template <class T> int Grind(T a, T b, T c) { return 0; }  // is: <int>(int, int, int)
template int Grind(int, int, int);
}
#ifdef BOUND
PYBIND11_MODULE(_mill, m) { m.def("grind", py::overload_cast<int>(&mill::Grind)); }  // is: (int)
#endif
"""


def test_each_overload_is_located_with_its_own_address(tmp_path):
    require("g++", "nm", "addr2line")
    sketch = f"--- mill.cc\n{OVERLOADS}"
    with project(tmp_path, sketch) as opened:
        subprocess.run(["g++", "-shared", "-fPIC", "mill.cc", "-o", "mill.so"], cwd=tmp_path, check=True)
        binaries = [Binary(tmp_path / "mill.so")]
        hits = [hit for hit in locate(opened, "Grind", binaries) if hit.kind != "declaration"]
        (by_place,) = locate(opened, "mill.cc:11", binaries)
    found = {(hit.path, hit.line): " ".join(s.signature.partition("Grind")[2] for s in hit.symbols) for hit in hits}
    assert found == marked(sketch, "is")
    assert [symbol.signature for symbol in by_place.symbols] == ["mill::Grind(char*)"]
