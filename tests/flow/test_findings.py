"""Each `// finds:` marks the findings on its line, as `rule/confidence`. No other line may have one."""

import pytest
from support import marked, project

from valhalla_audit.flow.paths import exploration
from valhalla_audit.pipeline.audit import findings_of

CASES = {}

CASES["new references"] = """
    --- a.c
    PyObject *summed(PyObject *a, PyObject *b) {
      PyObject *sum = PyNumber_Add(a, b);  // finds: leak/high
      if (!sum) return NULL;
      Py_RETURN_NONE;
    }
    PyObject *early(PyObject *args) {
      PyObject *all = PyList_New(0);  // finds: leak-on-path/high
      int n;
      if (all == NULL) return NULL;
      if (!PyArg_ParseTuple(args, "i", &n)) return NULL;
      return all;
    }
    PyObject *by_error_state(PyObject *a) {
      PyObject *text = PyObject_Str(a);
      if (PyErr_Occurred()) return NULL;
      return text;
    }
    int filled(PyObject *all, int n) {
      for (int i = 0; i < n; i++) {
        PyObject *one = PyLong_FromLong(i);
        if (!one) return -1;
        int status = PyList_Append(all, one);
        Py_DECREF(one);
        if (status < 0) return -1;
      }
      return PyList_Append(all, PyLong_FromLong(n));  // finds: leak/high
    }
    PyObject *twice(void) {
      PyObject *made = PyDict_New();  // finds: leak/high
      if (!made) return NULL;
      Py_INCREF(made);
      return made;
    }
    int looked_up(PyObject *table, PyObject *key) {
      PyObject *found;
      if (PyDict_GetItemRef(table, key, &found) <= 0) return -1;  // finds: leak/high
      return 0;
    }
    PyObject *jumps(PyObject *a) {
      PyObject *first = NULL, *second = NULL;
      first = PyObject_Str(a);  // finds: leak-on-path/high
      if (!first) goto failed;
      second = PyObject_Repr(a);
      if (!second) goto failed;
      Py_SETREF(first, second);
      return first;
    failed:
      Py_CLEAR(second);
      return NULL;
    }
    static PyObject *named(int n) {
      PyObject *name = PyUnicode_FromFormat("n%d", n);
      if (!name) return NULL;
      return name;
    }
    static PyObject *cache;
    static PyObject *cached(void) { if (!cache) cache = PyDict_New(); return cache; }
    static PyObject *remembered(void) { PyObject *made = PyDict_New(); cache = made; return made; }
    void callers(PyObject *all) {
      PyObject *name = named(1);  // finds: leak/high
      if (name) PyList_Append(all, name);
      cached();
      remembered();
    }
"""

CASES["stolen references"] = """
    --- a.c
    PyObject *with_o(void) {
      PyObject *rows = PyList_New(0);  // finds: leak/high
      if (!rows) return NULL;
      return Py_BuildValue("dO", 0.5, rows);
    }
    PyObject *with_n(void) {
      PyObject *rows = PyList_New(0);
      if (!rows) return NULL;
      return Py_BuildValue("{s:s#,s:N}", "a", "ok", (Py_ssize_t)2, "b", rows);
    }
    PyObject *dropped_too(PyObject *f) {
      PyObject *rows = PyList_New(0);  // finds: double-release/high
      if (!rows) return NULL;
      PyObject *result = PyObject_CallFunction(f, "N", rows);
      Py_DECREF(rows);
      return result;
    }
    static PyObject *packed(int kind, const char *format, ...) {
      va_list rest;
      va_start(rest, format);
      PyObject *all = Py_VaBuildValue(format, rest);
      va_end(rest);
      return all;
    }
    PyObject *wrapped_n(void) { return packed(0, "(N)", PyDict_New()); }
    PyObject *wrapped_o(void) { return packed(0, "(O)", PyDict_New()); }  // finds: leak/high
    static PyObject *paired(PyObject *stolen, int n) { return Py_BuildValue("(Ni)", stolen, n); }
    PyObject *through_helper(void) { return paired(PyDict_New(), 1); }
    int on_success(PyObject *m) {
      PyObject *one = PyLong_FromLong(1);  // finds: leak-on-path/high
      if (!one) return -1;
      if (PyModule_AddObject(m, "one", one) < 0) return -1;
      PyObject *two = PyLong_FromLong(2);
      if (!two) return -1;
      if (PyModule_AddObject(m, "two", two) < 0) { Py_DECREF(two); return -1; }
      Py_INCREF(&BoxType);
      PyModule_AddObject(m, "Box", (PyObject *)&BoxType);
      return PyModule_Add(m, "three", PyLong_FromLong(3));
    }
    void raised(PyObject *type) {
      PyObject *why = PyUnicode_FromString("why");
      Py_INCREF(type);
      PyErr_Restore(type, why, NULL);
    }
    void counted_late(PyObject *pair, PyObject *item) { PyTuple_SET_ITEM(pair, 0, item); Py_INCREF(item); }
    PyObject *joined(PyObject *a) {
      PyObject *text = PyUnicode_FromString("a");
      PyUnicode_AppendAndDel(&text, PyObject_Str(a));
      return text;
    }
    PyObject *array_of(void *data, npy_intp n) {
      PyObject *array = PyArray_SimpleNewFromData(1, &n, NPY_BYTE, data);  // finds: leak-on-path/high
      if (!array) return NULL;
      PyObject *base = PyCapsule_New(data, NULL, NULL);
      if (!base) return NULL;
      PyArray_SetBaseObject((PyArrayObject *)array, base);
      return PyArray_Return((PyArrayObject *)array);
    }
"""

CASES["borrowed references"] = """
    --- a.c
    typedef struct { PyObject_HEAD PyObject *held; PyObject *name; } Box;
    static void box_dealloc(Box *self) { Py_XDECREF(self->held); Py_TYPE(self)->tp_free(self); }
    static PyObject *first(PyObject *self, PyObject *args) {
      return PyTuple_GetItem(args, 0);  // finds: double-release/high
    }
    static PyObject *first_counted(PyObject *self, PyObject *args) {
      PyObject *item;
      if (!PyArg_ParseTuple(args, "O", &item)) return NULL;
      Py_INCREF(item);
      return item;
    }
    static PyObject *dropped(PyObject *self, PyObject *args) {
      PyObject *item;
      if (!PyArg_ParseTuple(args, "O", &item)) return NULL;
      Py_DECREF(item);  // finds: double-release/high
      Py_RETURN_NONE;
    }
    static PyObject *set(Box *self, PyObject *value) {
      self->held = value;  // finds: double-release/medium
      Py_RETURN_NONE;
    }
    static PyObject *set_counted(Box *self, PyObject *value) {
      Py_INCREF(value);
      Py_XSETREF(self->held, value);
      self->name = PyObject_Str(value);  // finds: leak/medium
      Py_INCREF(Py_None);
      return Py_None;
    }
    static PyObject *nothing(void) { return Py_None; }
    static PyObject *passes_on(PyObject *self, PyObject *unused) {
      return nothing();  // finds: double-release/medium
    }
    static PyObject *peek(PyObject *all) { return PyList_GET_ITEM(all, 0); }
    int sentinel(PyObject *f) {
      PyObject *result = Py_None;
      if (f) result = PyObject_CallNoArgs(f);
      if (!result) return -1;
      if (result != Py_None) Py_DECREF(result);
      return 0;
    }
    size_t too_late(PyObject *text) {
      PyObject *bytes = PyUnicode_AsUTF8String(text);  // finds: use-after-release/high
      if (!bytes) return 0;
      const char *raw = PyBytes_AS_STRING(bytes);
      Py_DECREF(bytes);
      return strlen(raw);
    }
    PyObject *taken_in_time(PyObject *table) {
      PyObject *keys = PyDict_Keys(table);
      if (!keys) return NULL;
      PyObject *key = PyList_GET_ITEM(keys, 0);
      Py_INCREF(key);
      Py_DECREF(keys);
      return key;
    }
    int kept_by_the_list(PyObject *all) {
      PyObject *row = PyDict_New();
      if (!row) return -1;
      PyList_Append(all, row);
      Py_DECREF(row);
      return PyDict_SetItemString(row, "a", all);
    }
    static void lend(PyObject *self, Py_buffer *view) { view->obj = Py_NewRef(self); }
    static PyObject *lent(PyObject *self, PyObject *unused) {
      Py_buffer view;
      lend(self, &view);
      Py_DECREF(self);
      Py_RETURN_NONE;
    }
    static PyMethodDef methods[] = {
      {"g", lent},
      {"a", first}, {"b", first_counted}, {"c", dropped}, {"d", set}, {"e", set_counted}, {"f", passes_on}, {NULL}};
"""

CASES["references that look lost"] = """
    --- a.cc
    #ifndef INSIDE
    #define BoxType *(api->box_type)
    #endif
    struct Object {
      Object(const Object &) {}
      Object(PyObject *q) { p = q; }
      ~Object() { Py_XDECREF(p); }
      PyObject *p;
    };
    template <class T> struct Held { explicit Held(T *p) : p(p) {} ~Held() { free(); } void free(); T *p; };
    template <> void Held<PyObject>::free() { Py_XDECREF(p); }
    template <> void Held<PyTypeObject>::free() { Py_XDECREF(p); }
    template <class T> struct Far { explicit Far(T *p) : p(p) {} ~Far() { end(); } void end(); T *p; };
    void held(PyObject *a) { Held<PyObject> text(PyObject_Str(a)); Far<char> name(strdup("a")); }
    struct Moved { Moved(char *p) : p(p) {} ~Moved() { free(p); } Moved &operator=(Moved &&other); char *p; };
    void moved() { Moved name(strdup("a")); name = Moved(nullptr); }
    struct Reader { Reader(PyObject *stream) : stream(stream) { Py_INCREF(stream); } PyObject *stream; };
    PyObject *boxed() { PyObject *box = BoxType.tp_alloc(&BoxType, 0); return box; }
    void scoped(PyObject *a) { Object text(PyObject_Str(a)); }
    void scoped_and_dropped(PyObject *a) {
      PyObject *raw = PyObject_Str(a);  // finds: leak-on-path/high
      if (!raw || PyErr_CheckSignals()) return;
      Object text(raw);
    }
    void registered(Surface *s, PyObject *base) { if (!surface_set_data(s, base, drop)) Py_INCREF(base); }
    static PyObject *cleared() { Py_RETURN_NONE; }
    void ignores_none() { cleared(); }
    #define MAKE_MODULE(m) m = PyModule_Create(&definition)
    static PyObject *made() { PyObject *m; MAKE_MODULE(m); PyDict_New(); return m; }  // finds: leak/low
    static int *widened(int *given, int n) { if (n == 4) return given; return (int *)malloc(n); }
    int same_test(int *given, int n) {
      int *wide = widened(given, n);  // finds: leak-on-path/medium
      if (n == 4) return 1;
      free(wide);
      return 0;
    }
    void of_a_list(PyObject *all) {
      if (!PyList_Check(all)) return;
      PyObject *fast = PySequence_Fast(all, "");  // finds: null-dereference/medium
      Py_DECREF(fast);
    }
    PyMODINIT_FUNC initold() { made(); }  // finds: leak/low
    int typed(PyObject *text) {
      PyObject *bytes = PyUnicode_AsUTF8String(text);  // finds: leak-on-path/medium
      if (!bytes || PyByteArray_Check(bytes)) return -1;
      Py_DECREF(bytes);
      return 0;
    }
    void keys(PyObject *table, Py_ssize_t at, PyObject *key) {
      while (PyDict_Next(table, &at, &key, NULL)) {
        if (PyUnicode_Check(key)) continue;
        key = PyObject_Str(key);
        Py_XDECREF(key);
      }
    }
"""

CASES["after release"] = """
    --- a.c
    struct Row { char *name; int size; struct Row *next; };
    void written(void) { char *p = malloc(8); if (!p) return; free(p); p[0] = 1; }  // finds: use-after-release/high
    void parameter(char *p) { free(p); free(p); }  // finds: double-release/high
    void only_shown(char *p) { free(p); printf("%p", p); }
    static void row_free(struct Row *row) { if (!row) return; free(row->name); free(row); }
    int through_helper(struct Row *row) { row_free(row); return row->size; }  // finds: use-after-release/high
    void wrong_order(struct Row *row) { for (; row; row = row->next) free(row); }  // finds: use-after-release/high
    void right_order(struct Row *row) {
      while (row) { struct Row *next = row->next; free(row->name); free(row); row = next; }
    }
    static struct Row *rows;
    static void row_delete(struct Row *row) { rows = row->next; free(row); }
    void all_deleted(void) { while (rows) row_delete(rows); }
    static void refill(char **out) { *out = name_of(); }
    void refilled(char *p) { free(p); refill(&p); free(p); }
    void reset(struct Row *row) { free(row->name); rename_row(row); puts(row->name); }
    static void die(void) { puts("no"); exit(1); }
    void ends(char *p, int bad) { if (bad) { free(p); die(); } free(p); }
    int next_turn(PyObject *all, int n) {
      PyObject *one = NULL;
      for (int i = 0; i < n; i++) {
        if (PyErr_CheckSignals()) goto failed;
        one = PyLong_FromLong(i);  // finds: double-release/high
        if (!one || PyList_Append(all, one)) goto failed;
        Py_DECREF(one);
      }
      return 0;
    failed:
      Py_XDECREF(one);
      return -1;
    }
"""

CASES["null"] = """
    --- a.c
    struct Row { int size; };
    void filled(int n) { int *all = malloc(n); all[0] = 1; free(all); }  // finds: null-dereference/medium
    void called(PyObject *f) {
      PyObject *result = PyObject_CallNoArgs(f);  // finds: null-dereference/high
      Py_DECREF(result);
      result = PyObject_CallNoArgs(f);
      Py_XDECREF(result);
    }
    int at_the_label(PyObject *a) {
      PyObject *second = NULL;
      PyObject *first = PyList_New(0);  // finds: null-dereference/high
      if (first == NULL) goto done;
      second = PyObject_Str(a);
    done:
      Py_DECREF(first);
      Py_XDECREF(second);
      return 0;
    }
    int not_yet_set(PyObject *a) {
      PyObject *text = NULL;  // finds: null-dereference/medium
      if (PyErr_CheckSignals()) goto done;
      text = PyObject_Str(a);
      if (!text) return -1;
    done:
      Py_DECREF(text);
      return 0;
    }
    static struct Row *row_new(void) { struct Row *row = malloc(4); if (!row) return NULL; return row; }
    static struct Row *row_or_die(void) { struct Row *row = malloc(4); if (!row) abort(); return row; }
    void wrapped(void) {
      struct Row *one = row_new();  // finds: null-dereference/medium
      one->size = 1;
      free(one);
      struct Row *two = row_or_die();
      two->size = 1;
      free(two);
    }
    static int error_code(void) { return PyErr_Occurred() ? USER_ERROR : 0; }
    int asks_a_helper(PyObject *f) {
      int code;
      PyObject *result = PyObject_CallNoArgs(f);
      if ((code = error_code()) != 0) return code;
      Py_DECREF(result);
      result = PyObject_CallNoArgs(f);  // finds: null-dereference/high
      if ((code = error_code()) != 0) goto done;
      work();
    done:
      Py_DECREF(result);
      return code;
    }
    void checked_elsewhere(int n) {
      char *a = malloc(n);
      REQUIRE(a);
      a[0] = 0;
      free(a);
      char *b = malloc(n);
      if (!b) fatal("no memory");
      b[0] = 0;
      free(b);
      char *c = malloc(n);
      if (!c && n) return;
      for (int i = 0; i < n; i++) c[i] = 0;
      free(c);
    }
"""

CASES["the lock"] = """
    --- a.c
    static void complain(void) { PyErr_SetString(PyExc_OSError, "no"); }
    static void tell(void) { PyGILState_STATE s = PyGILState_Ensure(); complain(); PyGILState_Release(s); }
    PyObject *sound(PyObject *data) {
      int failed;
      Py_BEGIN_ALLOW_THREADS
      failed = work(PyBytes_AS_STRING(data));
      tell();
      if (failed > 1) { Py_BLOCK_THREADS return PyErr_NoMemory(); }
      Py_END_ALLOW_THREADS
      return PyLong_FromLong(failed);
    }
    PyObject *unsound(int n) {
      Py_BEGIN_ALLOW_THREADS
      if (n == 1) PyErr_NoMemory();  // finds: gil-not-held/high
      if (n == 2) complain();  // finds: gil-not-held/high
      if (n == 3) return NULL;  // finds: gil-not-restored/high
      Py_END_ALLOW_THREADS
      Py_RETURN_NONE;
    }
    void sometimes(int big) {
      PyThreadState *saved = NULL;
      if (big) saved = PyEval_SaveThread();
      work(0);
      if (saved) PyEval_RestoreThread(saved);
      complain();
    }
    int callback(void *data) {
      PyGILState_STATE state = PyGILState_Ensure();
      if (PyErr_CheckSignals()) return -1;  // finds: gil-not-restored/high
      PyGILState_Release(state);
      Py_XDECREF((PyObject *)data);  // finds: gil-not-held/medium
      return 0;
    }
    static void *worker(void *unused) { complain(); return 0; }  // finds: gil-not-held/high
    void start(pthread_t *id) { pthread_create(id, 0, worker, 0); }
    static void waits(void) { Py_BEGIN_ALLOW_THREADS work(0); Py_END_ALLOW_THREADS }
    void nested(void) { Py_BEGIN_ALLOW_THREADS waits(); Py_END_ALLOW_THREADS }  // finds: gil-not-held/high
    static void opened(Filter *f) { PyGILState_STATE s = PyGILState_Ensure(); complain(); PyGILState_Release(s); }
    static void closed(Filter *f) { complain(); }  // finds: gil-not-held/medium
    static void shown(Filter *f) { complain(); }
    void install(Filter *f) { f->open = opened; f->close = closed; shown(f); }
    void leave(void **saved) { *saved = PyEval_SaveThread(); }
    void enter(void **saved) { PyEval_RestoreThread(*saved); }
    --- b.c
    void leave(void **saved);
    void enter(void **saved);
    void wrapped(void) {
      void *saved;
      leave(&saved);
      PyErr_Clear();  // finds: gil-not-held/high
      enter(&saved);
    }
"""

CASES["the lock in bindings"] = """
    --- a.cc
    namespace py = pybind11;
    class Unlocked {
     public:
      Unlocked() { saved_ = PyEval_SaveThread(); }
      ~Unlocked() { PyEval_RestoreThread(saved_); }
      PyThreadState *saved_;
    };
    py::object sound(py::array_t<float> data, py::function done) {
      {
        py::gil_scoped_release unlocked;
        work(data.data(), data.size());
        py::gil_scoped_acquire locked;
        done(py::int_(1));
      }
      { Unlocked unlocked; work(0, 0); }
      return py::none();
    }
    py::object made(int n) {
      py::gil_scoped_release unlocked;
      return py::int_(work(0, n));  // finds: gil-not-held/high
    }
    void called(py::function done) { Unlocked unlocked; done(); }  // finds: gil-not-held/high
    void optional(py::function done) { std::optional<py::gil_scoped_release> u; u.emplace(); u.reset(); done(); }
    int counted(const py::list &all) { return py::len(all); }  // finds: gil-not-held/high
    int plain(int n) { return work(0, n); }
    PYBIND11_MODULE(_m, m) {
      m.def("counted", &counted, py::call_guard<py::gil_scoped_release>());
      m.def("plain", &plain, py::call_guard<py::gil_scoped_release>());
    }
"""

CASES["views, files and handles"] = """
    --- a.c
    int viewed(PyObject *data) {
      Py_buffer view;
      if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0) return -1;  // finds: leak-on-path/high
      if (view.len % 4) return -1;
      if (view.buf) PyBuffer_Release(&view);
      PyBuffer_Release(&view);
      return 0;
    }
    int parsed(PyObject *args) {
      Py_buffer view;
      char *name;
      if (!PyArg_ParseTuple(args, "O!y*et:f", &T, &any, &view, "utf-8", &name)) return -1;  // finds: leak/high
      PyMem_Free(name);
      return view.len;
    }
    int opened(const char *path, char *into) {
      int fd = open(path, O_RDONLY);  // finds: leak-on-path/high
      if (fd < 0) return -1;
      if (read(fd, into, 4) != 4) return -1;
      return close(fd);
    }
    int streamed(const char *path) {
      int fd = open(path, O_RDONLY);
      if (fd == -1) return -1;
      FILE *stream = fdopen(fd, "r");
      if (stream) fclose(stream);
      return 0;
    }
    int stopped(int pid) {
      HANDLE process = OpenProcess(PROCESS_TERMINATE, FALSE, pid);  // finds: leak-on-path/high
      if (process == NULL || process == INVALID_HANDLE_VALUE) return -1;
      if (!TerminateProcess(process, 0)) return -1;
      CloseHandle(process);
      return 0;
    }
    int asked(int *name, size_t size) {
      char *answer = malloc(size);  // finds: leak/high
      return answer ? sysctl(name, 4, answer, &size, NULL, 0) : -1;
    }
"""

CASES["outside functions"] = """
    --- a.cu
    void freed(void *p) { free(p); }
    void driver() { CUdeviceptr p; cuMemAlloc(&p, 4); cuMemFreeAsync(p, 0); }
    void pinned() { void *p; cudaMallocHost(&p, 4); cuMemFreeHost(p); }
    void later(cudaStream_t s) { cudaLaunchHostFunc(s, freed, malloc(4)); }
    void *aligned() { return __builtin_assume_aligned(aligned_alloc(64, 64), 64); }
    void guessed() { void *p; cudaMalloc(&p, 4); cublasSetWorkspace(handle, p, 4); }  // finds: leak/medium
    void unlisted(Stream *s) { stream_set_data(s, malloc(4)); }  // finds: leak/low
    auto wrapped() { float *p; cudaMalloc(&p, 4); return thrust::device_pointer_cast(p); }
    py::array_t<double> copied(int n) { return py::array_t<double>(n, new double[n]); }  // finds: leak/high
    py::array_t<double> kept(int n) {
      double *all = new double[n];
      py::capsule owner(all, [](void *p) { delete[] static_cast<double *>(p); });
      return py::array_t<double>(n, all, owner);
    }
    void reset() {
      std::unique_ptr<void, Deleter<void>> guard{nullptr, [](void *p) { free(p); }};
      void *p = malloc(4);
      guard.reset(p);
    }
    struct Room { int size; };
    Room *stored(int n) {
      static std::atomic<Room *> all[4];
      Room *p = new Room{n};
      all[n].store(p, std::memory_order_release);
      return p;
    }
    struct Link { void *buffer; ~Link() { cudaFree(buffer); } };
    void attach(void **out, Link *link) { cudaMalloc(out, 4); if (failed()) throw 1; link->buffer = *out; }
    void users(Link *link) { void *p; attach(&p, link); stored(0); }  // finds: leak-on-path/medium
    void nested(std::map<int, std::vector<std::unique_ptr<int>>> &all) { all[0].emplace_back(new int); }
"""

CASES["structs, attributes and constants"] = """
    --- a.c
    typedef struct { size_t count; double *cells; } Span;
    struct Table { int *keys; };
    Span span_of(size_t n) { double *cells = calloc(n, 8); Span made = {n, cells}; return made; }
    void tidy(void) { Span span = span_of(4); free(span.cells); }
    size_t careless(void) { Span span = span_of(4); return span.count; }  // finds: leak/high
    void table_free(struct Table *t) { free(t->keys); free(t); }
    struct Table *table_of(int n) {
      struct Table *t = malloc(sizeof *t);
      if (!t) return NULL;
      t->keys = calloc(n, 4);  // finds: leak-on-path/high
      if (n == 1) { table_free(t); return NULL; }
      if (n == 2) { free(t); return NULL; }
      return t;
    }
    static void drop(char **slot) { free(*slot); }
    #define SCOPED __attribute__((cleanup(drop)))
    int scoped(const char *name) {
      SCOPED char *first = strdup(name);
      char *second __attribute__((cleanup(drop))) = NULL;
      second = strdup(name);
      char *third = strdup(name);  // finds: leak/high
      return first && second && third;
    }
    enum { kNever };
    static const int kNo = 2 - 2;
    static int quiet = !1;
    static int no(void) { return kNo; }
    static int same(int n) { int result = n; return result; }
    static int neither(void) { if (quiet) return 1; return no() || same(kNever); }
    void folded(void) { char *p = malloc(8); int stop = neither(); if (no() || stop || same(0)) return; free(p); }
    void unfolded(int n) { char *p = malloc(8); if (same(n)) return; free(p); }  // finds: leak-on-path/high
    PyObject *left(int n) {
      char *p = malloc(8);  // finds: leak-on-path/high
      if (n) Py_RETURN_NONE;
      free(p);
      Py_RETURN_TRUE;
    }
"""

CASES["variants, rounds and system variables"] = """
    --- a.c
    int labelled(int n) {
      char *p = malloc(4);
    #ifdef WIDE
      if (wide(n,
    #else
      if (narrow(n,
    #endif
                 1)) goto done;
      work(n);
    done:
      free(p);
      return 0;
    }
    void first_round(int n) {
      char *p = NULL;
      int round = 0;
      do { if (round == 0) p = malloc(4); ++round; } while (more(n));
      free(p);
    }
    int by_errno(void) {
      typedef int (_stdcall *Asker)(int);
      char *p = malloc(4);  // finds: leak-on-path/high
      if (errno == ENOMEM) return -1;
      free(p);
      return 0;
    }
    static int counted(char **out, int n) { if (!(*out = malloc(n))) return 0; return n * 2; }
    void by_count(int n) { char *p; if (!counted(&p, n)) return; }  // finds: leak/medium
"""


def found(opened):
    lines = {}
    for each in findings_of(opened.checked, opened.surveyed):
        if each.rule.startswith(("memory-", "gil-")):
            lines.setdefault((each.path, each.line), []).append(
                f"{each.rule.removeprefix('memory-')}/{each.confidence}"
            )
    return {place: " ".join(sorted(said)) for place, said in lines.items()}


@pytest.mark.parametrize("name", CASES)
def test_findings(tmp_path, name):
    with project(tmp_path, CASES[name]) as opened:
        assert set(found(opened).items()) ^ set(marked(CASES[name], "finds").items()) == set()


def test_a_finding_tells_its_path_and_what_is_in_doubt(tmp_path):
    sketch = "--- a.c\nvoid f(Stream *s) {\n  char *p = malloc(4);\n  stream_set_data(s, p);\n}\n"
    with project(tmp_path, sketch) as opened:
        (finding,) = opened.allocations[0].findings
    assert "`stream_set_data`" in finding.message
    assert [step.line for step in finding.steps] == [2, 3, 4]
    assert finding.caveats == ("it is given to a function that no template lists",)


def test_a_search_that_meets_its_limit_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(exploration, "MAX_VISITS", 2)
    sketch = """
        --- a.c
        void locked(void) { Py_BEGIN_ALLOW_THREADS a(); b(); c(); Py_END_ALLOW_THREADS }
        void made(void) { char *p = malloc(4), *q = p, *r = q; if (r) free(r); }
    """
    with project(tmp_path, sketch) as opened:
        said = {(each.function, each.rule, each.verdict) for each in opened.surveyed.findings}
        assert [each.row.verdict for each in opened.allocations] == ["unknown"]
    assert said >= {("locked", "gil-not-held", "unknown"), ("made", "memory-null-dereference", "unknown")}
    assert {verdict for _, _, verdict in said} == {"unknown"}
