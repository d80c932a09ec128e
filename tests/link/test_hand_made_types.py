"""A heap type that set-up code allocates and fills in by itself."""

from witnessing import check_witnessed

SKETCH = """
--- core.cc
#include <pybind11/pybind11.h>
namespace py = pybind11;
PyTypeObject *Kept = nullptr;
PyTypeObject *Get() { return Kept; }
void Set(PyTypeObject *type) { Kept = type; }
PyTypeObject *Made = Get();
static int Init(PyObject *self, PyObject *args, PyObject *kwargs) { return 0; }  // reaches
static PyObject *Sync(PyObject *self, PyObject *args) { return nullptr; }  // reaches
static PyObject *Other(PyObject *self, PyObject *args) { return nullptr; }
static PyMethodDef Written[] = {
  {"sync", (PyCFunction)Sync, METH_VARARGS, ""},  // reaches
  {"other", (PyCFunction)Other, METH_VARARGS, ""},
  {NULL, NULL, 0, NULL}};
void Merge() {
  PyMethodDef *merged = new PyMethodDef[Count() + 1];
  int at = 0;
  for (auto &table : {Written, Generated}) {
    for (int i = 0; table[i].ml_name != NULL; i++) merged[at++] = table[i];
  }
  merged[at] = {NULL, NULL, 0, NULL};
  Made->tp_methods = merged;
}
void Register(py::module *m) {
  PyHeapTypeObject *heap = reinterpret_cast<PyHeapTypeObject *>(PyType_Type.tp_alloc(&PyType_Type, 0));
  if (!heap) return;
  static const char *name = "Array";
  Made = &heap->ht_type;
  Made->tp_name = name;
  Made->tp_init = Init;  // reaches
  Merge();
  if (PyType_Ready(Made) < 0) return;
  Set(Made);
  Made = Get();
  m->add_object("Array", reinterpret_cast<PyObject *>(Made));  // reaches
}
PYBIND11_MODULE(core, m) { Register(&m); }
--- app.py
from core import Array
def run():
    Array().sync()
"""


def test_its_slots_and_its_merged_method_table_are_followed(tmp_path):
    check_witnessed(tmp_path, SKETCH, "app.run")
