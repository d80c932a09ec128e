"""The ways in which C++ starts a kernel, and in which macros hide one."""

import pytest
from support import check_trace, edges, trace
from witnessing import check_witnessed

KERNELS = """
--- fill.cu
template <typename T> __global__ void fill(T *out) {}  // reaches
template <typename T> __global__ void decoy(T *out) {}
"""


def kinds_into(chain, name):
    return {edge.kind for (_, target), edge in edges(chain).items() if target == name}


@pytest.mark.parametrize(
    "body",
    [
        "fill<<<1, 1>>>(out);",
        "auto kernel = fill<float>; kernel<<<1, 1>>>(out);",
        "auto kernel = &fill<float>; kernel<<<1, 1>>>(out);",
        "void (*kernel)(float *) = nullptr; if (out) kernel = fill<float>; kernel<<<1, 1>>>(out);",
        "auto go = [&](auto tag) { fill<decltype(tag)><<<1, 1>>>(out); }; go(1.0f);",
        "void *all[] = {&out}; cudaLaunchKernel((void *)fill<float>, 1, 1, all, 0, 0);",
        "cudaLaunchCooperativeKernel(reinterpret_cast<void *>(&fill<float>), 1, 1, nullptr);",
        "cudaLaunchConfig_t config; cudaLaunchKernelEx(&config, fill<float>, out);",
        "cudaLaunchConfig_t config; auto kernel = fill<float>; cudaLaunchKernelExC(&config, (void *)kernel, nullptr);",
        "hipLaunchKernelGGL(fill<float>, 1, 1, 0, 0, out);",
        "hipLaunchKernelGGL((fill<float>), dim3(1), dim3(1), 0, 0, out);",
        "hipLaunchKernelGGL(HIP_KERNEL_NAME(fill<float>), 1, 1, 0, 0, out);",
    ],
)
def test_a_launch(tmp_path, body):
    chain = check_witnessed(tmp_path, f"{KERNELS}void start(float *out) {{ {body} }}\n", "start")
    assert kinds_into(chain, "fill") == {"launch"}
    assert [(node.role, node.backend) for node in chain.nodes[1:]] == [("kernel", "cuda")]
    assert [stop for stop in chain.stops if stop.reason != "external"] == []


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("template <typename K> void go(K kernel) { kernel<<<1, 1>>>(nullptr); }  // reaches", "go(fill<float>);"),
        ("template <auto Kernel> void go() { Kernel<<<1, 1>>>(nullptr); }  // reaches", "go<fill<float>>();"),
        ("#define GO(T) fill<T><<<1, 1>>>(nullptr)", "GO(float);"),
        ("#define GO(KERNEL, ...) KERNEL<float><<<1, 1>>>(__VA_ARGS__)", "GO(fill, nullptr);"),
    ],
)
def test_a_launch_through_the_trees_own_code(tmp_path, before, body):
    sketch = f"{KERNELS}{before}\nvoid start() {{ {body} }}\nvoid other() {{ {body.replace('fill', 'decoy')} }}\n"
    assert kinds_into(check_witnessed(tmp_path, sketch, "start"), "fill") == {"launch"}


def test_a_generic_lambda_knows_the_class_that_it_is_handed(tmp_path):
    sketch = f"""{KERNELS}
struct Dense {{ void go() {{ fill<float><<<1, 1>>>(nullptr); }} }};  // reaches
struct Sparse {{ void go() {{ decoy<float><<<1, 1>>>(nullptr); }} }};
template <typename F> void with_layout(F &&use) {{ use(Dense{{}}); }}  // reaches
void start() {{ with_layout([&](auto layout) {{ layout.go(); }}); }}
"""
    check_witnessed(tmp_path, sketch, "start")


@pytest.mark.parametrize(
    "body",
    [
        "cutlass::device_kernel<Multiply><<<1, 1>>>(0);",
        "auto kernel = cutlass::device_kernel<Multiply>; kernel<<<1, 1>>>(0);",
        "using Chosen = Multiply; cutlass::kernel_launch<Chosen>(1, 1, 0, 0, 0);",
    ],
)
def test_a_cutlass_functor_is_the_kernel(tmp_path, body):
    sketch = f"""
        --- multiply.cu
        struct Multiply {{
          __device__ void operator()(int parameters, char *shared) {{}}  // reaches
        }};
        struct Decoy {{ __device__ void operator()(int parameters, char *shared) {{}} }};
        void start() {{ {body} }}
    """
    assert check_witnessed(tmp_path, sketch, "start").nodes[1].role == "kernel"


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("absent<<<1, 1>>>(0);", "absent"),
        ("given<<<1, 1>>>(0);", "given"),
        ("cudaLaunchKernel((void *)given, 1, 1, nullptr, 0, 0);", "given"),
        ("cutlass::kernel_launch<Absent>(1, 1, 0, 0, 0);", "cutlass::kernel_launch"),
    ],
)
def test_a_launch_that_is_not_followed_is_a_stop(tmp_path, body, name):
    chain = trace(tmp_path, f"{KERNELS}void start(void (*given)(int)) {{ {body} }}\n", "start")
    assert len(chain.nodes) == 1
    assert (name, "a launch whose kernel was not found") in [(stop.name, stop.detail) for stop in chain.stops]


@pytest.mark.parametrize(
    ("macro", "called"),
    [
        ("#define KERNEL(name) __global__ void name(int n) {}", "fill"),
        ("#define KERNEL(name) __global__ void name##_kernel(int n) {}", "fill_kernel"),
    ],
)
def test_a_macro_may_define_a_kernel(tmp_path, macro, called):
    sketch = f"""
        --- fill.cu
        {macro}
        KERNEL(fill)  // reaches
        KERNEL(decoy)
        void start() {{ {called}<<<1, 1>>>(0); }}
    """
    assert check_witnessed(tmp_path, sketch, "start").nodes[1].role == "kernel"


def test_a_macro_may_give_only_the_head_of_a_kernel(tmp_path):
    sketch = """
        --- fill.cu
        #define KERNEL(name, ...) template <__VA_ARGS__> __global__ void name(int n)
        __device__ void store() {}  // reaches
        KERNEL(fill, int Width) { store(); }  // reaches
        KERNEL(decoy, int Width) {}
        void start() { auto kernel = &fill<4>; kernel<<<1, 1>>>(0); }
    """
    check_witnessed(tmp_path, sketch, "start")


@pytest.mark.parametrize("qualifier", ["SPACE", "quick"])
def test_a_macro_may_name_a_namespace(tmp_path, qualifier):
    sketch = f"""
        --- space.cpp
        #define SPACE quick
        namespace SPACE {{
        void work() {{}}  // reaches
        }}
        namespace slow {{ void work() {{}} }}
        void start() {{ {qualifier}::work(); }}
    """
    check_witnessed(tmp_path, sketch, "start")


def test_a_macro_may_open_a_namespace(tmp_path):
    sketch = """
        --- space.h
        #define LAB_BEGIN namespace lab {
        #define LAB_END }
        LAB_BEGIN
        void work();
        LAB_END
        --- work.cpp
        #include "space.h"
        namespace lab { void work() {} }  // reaches
        namespace other { void work() {} }
        --- start.cpp
        #include "space.h"
        void start() { lab::work(); }
    """
    check_witnessed(tmp_path, sketch, "start")


def test_a_device_registry_of_the_projects_own_macros(tmp_path):
    sketch = """
        --- devices.h
        template <typename F, F key> struct Table {
          static Table &get();
          int add(int device, F function);
          F find();
        };
        #define TABLE(key) Table<decltype(&key), key>::get()
        #define PROVIDE(key, device, function) static int key##device = TABLE(key).add(device, function)
        #define ON_DEVICE(key, ...) TABLE(key).find()(__VA_ARGS__)
        --- pool.cpp
        #include "devices.h"
        void pool(int x) { ON_DEVICE(pool, x); }
        void crop(int x) { ON_DEVICE(crop, x); }
        --- pool_cpu.cpp
        #include "devices.h"
        void pool(int x);
        void pool_cpu(int x) {}  // reaches
        PROVIDE(pool, CPU, pool_cpu);
        --- pool_gpu.cu
        #include "devices.h"
        void pool(int x);
        void crop(int x);
        __global__ void pool_all(int x) {}  // reaches
        void pool_gpu(int x) { pool_all<<<1, 1>>>(x); }  // reaches
        void crop_gpu(int x) {}
        PROVIDE(pool, CUDA, pool_gpu);
        PROVIDE(crop, CUDA, crop_gpu);
    """
    assert kinds_into(check_witnessed(tmp_path, sketch, "pool"), "pool_gpu") == {"registry"}


def test_a_template_may_name_another_launcher(tmp_path):
    sketch = f"""{KERNELS}
struct Job {{ void run() {{}} }};  // reaches
void start() {{ queue::submit<Job>(); queue::load(0, "fill<float>"); }}
--- valhalla.toml
[[launcher]]
call = ["queue::submit"]
runs = "run"
[[launcher]]
call = ["queue::load"]
name = 1
"""
    check_trace(tmp_path, sketch, "start")


METAL = """
--- shaders.metal
#include <metal_stdlib>
template <typename T>
[[kernel]] void scale(device T *out [[buffer(0)]], uint at [[thread_position_in_grid]]) {}  // reaches
template <typename T>
[[kernel]] void shift(device T *out [[buffer(0)]]) {}
kernel void clear(device float *out [[buffer(0)]]) {}
#define INSTANCE(name, function, T) \\
  template [[host_name(name)]] [[kernel]] decltype(function<T>) function<T>;
INSTANCE("scale_f32", scale, float)
INSTANCE("scale_f16", scale, half)
INSTANCE("shift_f32", shift, float)
--- host.cpp
#include <string>
"""


@pytest.mark.parametrize(
    ("body", "dtypes"),
    [
        ('library->newFunction("scale_f16");', ("float16",)),
        ('library->newFunction("scale_" + type);', ("float16", "float32")),
        (
            'std::string name = "scale"; name += wide ? "_f32" : "_f8"; library->newFunction(name.c_str());',
            ("float32",),
        ),
        (
            'std::ostringstream name; name << "scale_" << type; library->newFunction(name.str());',
            ("float16", "float32"),
        ),
        ('library->newFunction(fmt::format("scale_{}", type));', ("float16", "float32")),
    ],
)
def test_a_metal_kernel_is_looked_up_by_a_built_string(tmp_path, body, dtypes):
    sketch = f"{METAL}void start(MTL::Library *library, std::string type, bool wide) {{ {body} }}\n"
    kernel = check_witnessed(tmp_path, sketch, "start").nodes[1]
    assert (kernel.role, kernel.backend, kernel.dtypes) == ("kernel", "metal", dtypes)


def test_a_lookup_may_go_through_a_wrapper(tmp_path):
    sketch = f"""{METAL}
void load(MTL::Library *library, const std::string &name) {{ library->newFunction(name.c_str()); }}  // reaches
void start(MTL::Library *library) {{ load(library, "scale_f32"); }}
void other(MTL::Library *library) {{ load(library, "clear"); }}
"""
    assert [stop for stop in check_witnessed(tmp_path, sketch, "start").stops if stop.reason != "external"] == []
    assert list(edges(trace(tmp_path, sketch, "other")).keys() - {("other", "load")}) == [("other", "clear")]


def test_a_name_of_which_nothing_is_known_is_a_stop(tmp_path):
    chain = trace(tmp_path, METAL + "void start(MTL::Library *library) { library->newFunction(chosen()); }", "start")
    assert len(chain.nodes) == 1
    assert "a kernel is looked up by a computed name" in [stop.detail for stop in chain.stops]


def test_an_mlx_operation_leads_to_its_primitive_and_backwards_to_its_gradient(tmp_path):
    sketch = """
        --- mlx/primitives.h
        namespace mlx::core {
        class Primitive { public: virtual void eval_cpu() = 0; virtual void eval_gpu() = 0; virtual void vjp() {} };
        struct Blur : Primitive {
          void eval_cpu() override {}
          void eval_gpu() override {}
          void vjp() override {}
        };
        struct Decoy : Primitive { void eval_cpu() override {} };
        inline void blur() { auto made = std::make_shared<Blur>(); }
        }
    """
    forward = {node.name.removeprefix("mlx::core::"): node.role for node in trace(tmp_path, sketch, "blur").nodes}
    assert {name for name, role in forward.items() if role == "kernel"} == {"Blur::eval_cpu", "Blur::eval_gpu"}
    assert "Blur::vjp" not in forward
    backward = {node.name.removeprefix("mlx::core::") for node in trace(tmp_path, sketch, "blur", backward=True).nodes}
    assert backward - {"blur", "Blur"} == {"Blur::vjp"}


def test_a_registrar_fills_a_table_while_the_program_starts(tmp_path):
    sketch = """
        --- table.h
        using Work = void (*)(int);
        extern Work pooling[2];
        struct Provide { Provide(int device, Work work) { pooling[device] = work; } };
        #define PROVIDE(device, work) static Provide provide_##work{device, work}
        --- pool.cpp
        #include "table.h"
        Work pooling[2];
        void pool(int device) { pooling[device](1); }
        --- pool_cpu.cpp
        #include "table.h"
        void pool_cpu(int x) {}  // reaches
        void decoy(int x) {}
        PROVIDE(0, pool_cpu);
    """
    check_witnessed(tmp_path, sketch, "pool")


def test_a_kernel_that_is_looked_up_and_then_launched_leaves_no_stop(tmp_path):
    sketch = """
--- a.cu
extern "C" __global__ void plain(float *out) {}  // reaches
void start(CUmodule module) { CUfunction f; cuModuleGetFunction(&f, module, "plain"); cuLaunchKernel(f, 1, 1); }
"""
    assert [stop for stop in check_trace(tmp_path, sketch, "start").stops if stop.reason != "external"] == []


def test_a_dispatched_type_may_choose_a_specialised_kernel(tmp_path):
    sketch = """
--- a.cu
#include <torch/extension.h>
template <typename T> __global__ void fill(T *out) {}  // reaches
template <> __global__ void fill(at::Half *out) {}  // reaches
void start(at::Tensor x) { AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.type(), "a", [&] { fill<scalar_t><<<1, 1>>>(0); }); }
"""
    check_trace(tmp_path, sketch, "start")


def test_a_name_that_only_starts_as_the_mark_does_is_no_kernel(tmp_path):
    chain = trace(tmp_path, "--- a.cu\nvoid __global__function() {}\nvoid start() { __global__function(); }\n", "start")
    assert "kernel" not in {node.role for node in chain.nodes}


def test_a_declaration_may_spell_an_integer_as_its_definition_does_not(tmp_path):
    sketch = """
--- a.cpp
void launch(uint32_t count, uchar *out);
void start() { launch(1, nullptr); }
--- b.cu
void launch(uint count, unsigned char *out) {}  // reaches
void launch(int64_t count, unsigned char *out) {}
"""
    check_trace(tmp_path, sketch, "start")


def test_a_macro_may_put_a_lambda_s_parameter_in_parentheses(tmp_path):
    sketch = """
--- a.cpp
#define BODY(v) [](Builder *(v))
struct Builder { void emit() {} };  // reaches
void start() { run(BODY(builder) { builder->emit(); }); }
"""
    check_trace(tmp_path, sketch, "start")
