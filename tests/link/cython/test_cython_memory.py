from support import marked, project

SKETCH = """
    --- lib.h
    #include <Python.h>
    #include <stdlib.h>
    static int *make(void) { return malloc(4); }
    static void drop(int *p) { free(p); }
    static PyObject *fresh(void) { return PyList_New(0); }
    struct Node { int n; };
    --- m.pxd
    cdef class Buffer:
        cdef int *data
        cdef int *lost
    --- m.pyx
    from libc cimport stdlib
    from libc.stdlib cimport malloc, free as release
    from cpython.mem cimport PyMem_Malloc, PyMem_Free
    from cpython.list cimport PyList_New
    cdef extern from "lib.h":
        int *make()
        void drop(int *)
        object fresh()
        cdef cppclass Node:
            pass
    cdef struct Pair:
        int *left

    def guarded(n):
        cdef int *p = <int *>malloc(n)  # verdict: released
        if not p:
            raise MemoryError()
        try:
            if n > 1:
                return p[0]
            if n < 0:
                raise ValueError()
        finally:
            release(p)

    def raising(n):
        p = <int *>stdlib.malloc(n)  # verdict: leak-on-path
        if n < 0:
            raise ValueError()
        stdlib.free(p)

    def copied(n):
        cdef char *text = <char *>PyMem_Malloc(n)  # verdict: leak
        return text

    def sliced(n):
        cdef char *text = <char *>PyMem_Malloc(n)  # verdict: released
        result = text[:n]
        PyMem_Free(text)
        return result

    def looping(items):
        cdef int *p
        for item in items:
            p = make()  # verdict: released
            try:
                if item:
                    continue
            finally:
                drop(p)

    def deleted():
        cdef Node *node = new Node()  # verdict: released
        del node

    def handed(callback):
        cdef int *p = <int *>malloc(4)  # verdict: unknown
        callback(<size_t>p)

    cdef void clear(Pair *pair):
        release(pair.left)

    def paired():
        cdef Pair pair
        pair.left = <int *>malloc(4)  # verdict: released
        clear(&pair)

    def objects():
        made = PyList_New(0)
        other = fresh()

    cdef class Buffer:
        def __cinit__(self):
            self.data = <int *>malloc(4)  # verdict: owned
        def __dealloc__(self):
            self.close()
        def close(self):
            release(self.data)
"""


def test_allocations_get_verdicts_and_objects_do_not(tmp_path):
    with project(tmp_path, SKETCH) as opened:
        judged = [each for each in opened.allocations if each.row.path == "m.pyx"]
    assert {(each.row.path, each.row.line): each.row.verdict for each in judged} == marked(SKETCH, "verdict")
    assert [each.row.function for each in judged if each.findings] == ["raising", "copied", "handed"]
    assert judged[-1].row.function == "Buffer.__cinit__"
