from support import audit, project
from witnessing import check_witnessed, witnessed_audit

SWIG = """
    --- lib/shapes.h
    namespace geo {
    int area(int side);
    int area(int wide, int high);
    int internal();
    int old_name();
    enum Colour { RED };
    class Shape {
      int secret();
     public:
      Shape(int sides);
      int corners() const;
      void skipped();
      static Shape unit();
      int sides;
    #ifndef SWIG
      void not_for_swig();
    #endif
     protected:
      void guarded();
    };
    template <class T> struct Stack { void push(T item) {} };  // reaches
    }
    --- lib/hidden.h
    int compiled_only();
    --- lib/shapes.cpp
    #include "shapes.h"
    namespace geo {
    int old_name() { return 0; }  // reaches
    int internal() { return 0; }
    Shape::Shape(int sides) {}  // reaches
    int Shape::corners() const { return 4; }  // reaches
    }
    --- python/shapes.i
    %module shapes
    %{
    #include "shapes.h"
    #include "hidden.h"
    static int helper() { return 1; }
    %}
    %typemap(in) int { $1 = 0; }
    %ignore geo::internal;
    %ignore *::skipped;
    %rename(new_name) old_name;  // reaches
    %include "lib/shapes.h"
    %define STACK(name, type)
    %template(name ## Stack) geo::Stack<type>;
    %enddef
    STACK(Int, int)  // reaches
    %extend geo::Shape {
      int twice() { return 2 * $self->corners(); }  // reaches
    }
    %inline %{
    int written_here() { return helper(); }
    %}
    --- python/loader.py
    from .shapes import *
    --- python/__init__.py
    from draw.loader import *
    from draw import loader
    def main():
        new_name()
        Shape(3).twice()
        IntStack().push(1)
"""


def test_what_swig_wraps(tmp_path):
    result = witnessed_audit(tmp_path, SWIG)
    assert [(row.python_name.removeprefix("draw.shapes."), row.kind, row.native_symbol) for row in result.bindings] == [
        ("IntStack", "class", "geo::Stack<int>"),
        ("IntStack.push", "method", "geo::Stack::push"),
        ("RED", "constant", ""),
        ("Shape", "class", "geo::Shape"),
        ("Shape.__init__", "constructor", "geo::Shape::Shape"),
        ("Shape.corners", "method", "geo::Shape::corners"),
        ("Shape.sides", "property", "geo::Shape::sides"),
        ("Shape.twice", "method", "geo::Shape::twice"),
        ("Shape.unit", "static_method", "geo::Shape::unit"),
        ("area", "function", "geo::area"),
        ("area", "function", "geo::area"),
        ("new_name", "function", "geo::old_name"),
        ("written_here", "function", "written_here"),
    ]
    assert {row.status for row in result.coverage} == {"parsed"}


def test_a_chain_through_swig(tmp_path):
    sketch = SWIG.replace("class Shape {", "class Shape {  // reaches").replace("sides);", "sides);  // reaches")
    check_witnessed(tmp_path, sketch, "draw.main")


def test_a_broken_interface_file_is_a_gap(tmp_path):
    sketch = """
        --- m.i
        %module m
        int fine();
        %pythoncode %{
        def extra(): "it's Python"
        %}
        %extend Box {
    """
    result = audit(tmp_path, sketch)
    assert [row.python_name for row in result.bindings] == ["m.fine"]
    assert (
        result.coverage[0].reason
        == "lines 3-5: Python in an interface file is not read; line 6: %extend without its end"
    )


BOOST = """
    --- ext.cpp
    #include <boost/python.hpp>
    namespace bp = boost::python;
    struct Base { void Reset() {} };  // reaches
    struct Net : Base {
      Net(int depth) {}  // reaches
      void Run() {}  // reaches
      int Size() const { return 0; }
      static int Count() { return 0; }
      enum Mode { FAST };
      int depth;
    };
    int Version() { return 1; }
    void ExportNet() {
      bp::class_<Base>("Base", bp::no_init).def("reset", &Base::Reset);  // reaches
      bp::scope inside = bp::class_<Net, bp::bases<Base>, boost::noncopyable>("Net", bp::init<int>())  // reaches
          .def("run", &Net::Run)  // reaches
          .add_property("size", bp::make_function(&Net::Size))
          .def_readwrite("depth", &Net::depth)
          .def("count", &Net::Count).staticmethod("count");
      bp::enum_<Net::Mode>("Mode").value("FAST", Net::FAST);
    }
    BOOST_PYTHON_MODULE(ext) {
      ExportNet();
      bp::def("version", Version);
      bp::scope().attr("LEVEL") = 2;
    }
    --- app.py
    import ext
    def main():
        net = ext.Net(2)
        net.run()
        net.reset()
"""


def test_boost_python(tmp_path):
    with project(tmp_path, BOOST) as opened:
        rows = opened.linker.bindings()
    assert {row.mechanism for row in rows} == {"boost.python"}
    assert {row.python_name: (row.kind, row.native_symbol) for row in rows} == {
        "ext.Base": ("class", "Base"),
        "ext.Base.reset": ("method", "Base::Reset"),
        "ext.LEVEL": ("constant", "2"),
        "ext.Net": ("class", "Net"),
        "ext.Net.Mode": ("enum", "Net::Mode"),
        "ext.Net.Mode.FAST": ("constant", "Net::FAST"),
        "ext.Net.__init__": ("constructor", "Net::Net"),
        "ext.Net.count": ("static_method", "Net::Count"),
        "ext.Net.depth": ("property", "Net::depth"),
        "ext.Net.run": ("method", "Net::Run"),
        "ext.Net.size": ("property", "Net::Size"),
        "ext.version": ("function", "Version"),
    }
    check_witnessed(tmp_path, BOOST, "app.main")
