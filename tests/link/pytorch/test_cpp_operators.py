"""Operators that a project adds to PyTorch in C++. PyTorch's own source is absent."""

import pytest
from support import check_trace, edges, trace
from witnessing import check_witnessed

OPERATOR = """
--- app.py
import torch
def run(x): return torch.ops.lab.blur(x)
--- ops.cpp
#include <torch/library.h>
at::Tensor blur_image(at::Tensor x) { return x; }  // reaches
at::Tensor decoy(at::Tensor x) { return x; }
TORCH_LIBRARY_IMPL(other, CPU, m) { m.impl("blur", &decoy); }
TORCH_LIBRARY_IMPL(lab, CPU, m) { m.impl("sharpen", &decoy); }
"""


def backend_of(chain, name):
    return next(node.backend for node in chain.nodes if node.name == name)


@pytest.mark.parametrize("macro", ["TORCH_LIBRARY", "TORCH_LIBRARY_FRAGMENT", "STABLE_TORCH_LIBRARY_FRAGMENT"])
def test_a_definition_may_give_the_function(tmp_path, macro):
    sketch = OPERATOR + f'{macro}(lab, m) {{ m.def("blur", &blur_image); }}  // reaches\n'
    assert check_witnessed(tmp_path, sketch, "app.run").stops == []


@pytest.mark.parametrize(
    ("block", "arguments", "backend"),
    [
        ("TORCH_LIBRARY_IMPL(lab, CPU, m)", '"blur", &blur_image', "cpu"),
        ("TORCH_LIBRARY_IMPL(lab, CUDA, m)", '"blur", blur_image', "gpu"),
        ("TORCH_LIBRARY_IMPL(lab, CUDA, m)", 'TORCH_SELECTIVE_NAME("lab::blur"), TORCH_FN(blur_image)', "gpu"),
        ("STABLE_TORCH_LIBRARY_IMPL(lab, CPU, m)", '"blur", TORCH_BOX(&blur_image)', "cpu"),
        ("TORCH_LIBRARY_FRAGMENT(lab, m)", '"blur", torch::kCUDA, &blur_image', "gpu"),
        ("TORCH_LIBRARY_FRAGMENT(lab, m)", '"blur", c10::DispatchKey::CPU, &blur_image', "cpu"),
        ("TORCH_LIBRARY_FRAGMENT(lab, m)", '"blur", torch::dispatch(c10::kCPU, TORCH_FN(blur_image))', "cpu"),
        ("TORCH_LIBRARY_FRAGMENT(lab, m)", '"blur", &blur_image', ""),
    ],
)
def test_an_implementation_and_its_back_end(tmp_path, block, arguments, backend):
    sketch = OPERATOR + f"{block} {{ m.impl({arguments}); }}  // reaches\n"
    assert backend_of(check_witnessed(tmp_path, sketch, "app.run"), "blur_image") == backend


@pytest.mark.parametrize("prefix", ["", "STABLE_"])
def test_a_schema_and_its_implementation_in_another_file(tmp_path, prefix):
    sketch = f"""{OPERATOR}
{prefix}TORCH_LIBRARY_IMPL(lab, CPU, m) {{ m.impl("blur", &blur_image); }}  // reaches
--- schemas.cpp
{prefix}TORCH_LIBRARY(lab, m) {{
  m.def("blur(Tensor x, "  // reaches
        "int radius=1) -> Tensor");
  m.def("sharpen(Tensor x) -> Tensor");
}}
"""
    assert check_witnessed(tmp_path, sketch, "app.run").stops == []


@pytest.mark.parametrize(
    "setting",
    [
        "--- name.h\n#define SPACE lab\n",
        "--- name.h\n#define SPACE TORCH_EXTENSION_NAME\n--- setup.py\n"
        "from torch.utils.cpp_extension import CppExtension\nCppExtension('app.lab', ['named.cpp'])\n",
        "--- name.h\n--- CMakeLists.txt\nadd_library(ops named.cpp)\ntarget_compile_definitions(ops PRIVATE SPACE=lab)",
    ],
    ids=["a header", "setuptools", "CMake"],
)
def test_a_macro_may_name_the_namespace(tmp_path, setting):
    sketch = f"""{OPERATOR}
--- named.cpp
#include "name.h"
#define LIBRARY_EXPANDED(NAME, KEY, MODULE) TORCH_LIBRARY_IMPL(NAME, KEY, MODULE)
at::Tensor blur_image(at::Tensor x);
LIBRARY_EXPANDED(SPACE, CPU, m) {{
  m.impl("blur", &blur_image);  // reaches
}}
{setting}"""
    check_witnessed(tmp_path, sketch, "app.run")


def test_a_back_end_keeps_only_its_own_kernel(tmp_path):
    sketch = f"""{OPERATOR}
TORCH_LIBRARY_FRAGMENT(lab, m) {{
  m.impl("blur", torch::kCPU, &decoy);
  m.impl("blur", torch::kCUDA, &blur_image);  // reaches
}}
"""
    check_trace(tmp_path, sketch, "app.run", backend="gpu")


def test_a_method_of_a_custom_class_is_no_operator(tmp_path):
    sketch = f"""{OPERATOR}
struct Lens {{ void blur() {{}} }};
TORCH_LIBRARY(lab, m) {{
  m.class_<Lens>("Lens").def("blur", &Lens::blur);
  m.def("blur", &blur_image);  // reaches
}}
"""
    check_trace(tmp_path, sketch, "app.run")


def test_an_operator_with_no_implementation_is_a_stop(tmp_path):
    chain = trace(tmp_path, OPERATOR + 'TORCH_LIBRARY(lab, m) { m.def("blur(Tensor x) -> Tensor"); }', "app.run")
    assert [(stop.name, stop.reason, stop.detail) for stop in chain.stops] == [
        ("lab::blur", "generated", "no implementation of this operator was found")
    ]


def test_an_operator_that_the_tree_lacks_is_a_stop(tmp_path):
    chain = trace(tmp_path, OPERATOR, "app.run")
    assert len(chain.nodes) == 1
    assert ["blur" in stop.name for stop in chain.stops] == [True]


def test_loading_a_library_is_no_operator(tmp_path):
    sketch = f"""{OPERATOR}
TORCH_LIBRARY(lab, m) {{ m.def("blur", &blur_image); }}  // reaches
--- late.py
import torch
def run(x):
    torch.ops.load_library("build/liblab.so")
    return torch.ops.lab.blur.default(x)
"""
    chain = check_witnessed(tmp_path, sketch, "late.run")
    assert [(stop.name, stop.reason) for stop in chain.stops] == [("torch.ops.load_library", "external")]


@pytest.mark.parametrize(("backward", "expected"), [(False, "Blur::forward"), (True, "Blur::backward")])
def test_an_autograd_function_runs_one_of_its_methods(tmp_path, backward, expected):
    sketch = """
        --- blur.cpp
        #include <torch/autograd.h>
        struct Blur : public torch::autograd::Function<Blur> {
          static at::Tensor forward(Context *context, at::Tensor x) { return x; }
          static at::Tensor backward(Context *context, at::Tensor slope) { return slope; }
        };
        struct Decoy : public torch::autograd::Function<Decoy> {
          static void forward() {}
          static void backward() {}
        };
        at::Tensor blur(at::Tensor x) { return Blur::apply(x); }
    """
    assert list(edges(trace(tmp_path, sketch, "blur", backward=backward))) == [("blur", expected)]


@pytest.mark.parametrize(
    ("body", "is_operator"),
    [("return ::log1p(x);", False), ("return log1p(x);", False), ("at::log1p(all); return x;", True)],
)
def test_a_function_of_the_c_library_is_no_operator(tmp_path, body, is_operator):
    sketch = f"""
        --- aten/src/ATen/native/native_functions.yaml
        - func: log1p(Tensor self) -> Tensor
          dispatch:
            CPU: log1p_cpu
        --- aten/src/ATen/native/Soft.cpp
        namespace at {{ namespace native {{
        Tensor log1p_cpu(const Tensor &self) {{ return self; }}
        float soften(const Tensor &all, float x) {{ {body} }}
        }} }}
    """
    assert ("aten::log1p" in {node.name for node in trace(tmp_path, sketch, "soften").nodes}) == is_operator


def test_a_helper_that_is_handed_the_library_registers_for_its_back_end(tmp_path):
    sketch = f"""{OPERATOR}
void add_blur(int version, torch::Library &library) {{ library.impl("blur", &blur_image); }}  // reaches
void unrelated(torch::Library &library) {{ library.impl("blur", &decoy); }}
--- all.cpp
void add_blur(int version, torch::Library &m);
void add_all(torch::Library &m) {{ add_blur(1, m); }}
TORCH_LIBRARY_IMPL(lab, CUDA, m) {{ add_all(m); }}
"""
    assert backend_of(check_witnessed(tmp_path, sketch, "app.run"), "blur_image") == "gpu"


def test_a_function_that_an_adapter_is_given(tmp_path):
    sketch = f"""{OPERATOR}
template <auto F> inline constexpr auto adapted = &Adapter<F>::call;
TORCH_LIBRARY_IMPL(lab, CPU, m) {{ m.impl("blur", adapted<&blur_image>); }}  // reaches
"""
    assert check_witnessed(tmp_path, sketch, "app.run").stops == []


def test_the_apply_of_an_autograd_function_is_an_entry(tmp_path):
    sketch = """
--- app.py
import torch
def work(x): return x  # reaches
class Blur(torch.autograd.Function):  # reaches
    @staticmethod
    def forward(context, x): return work(x)  # reaches
blur = Blur.apply
"""
    check_trace(tmp_path, sketch, "app.blur")


@pytest.mark.parametrize(
    "registration",
    [
        'static auto all = torch::RegisterOperators().op("lab::sharpen", &decoy).op("lab::blur", &blur_image);',
        'static auto all = c10::RegisterOperators("lab::blur(Tensor x) -> Tensor", &blur_image);',
        'static torch::RegisterOperators all("lab::blur", &blur_image);',
    ],
)
def test_the_older_way_to_register_an_operator(tmp_path, registration):
    assert check_witnessed(tmp_path, f"{OPERATOR}{registration}  // reaches\n", "app.run").stops == []


def test_a_cast_is_not_looked_up_beside_its_argument(tmp_path):
    sketch = """
--- a.cpp
namespace c10 { struct Half {}; void T(Half); }
template <typename T> void start(c10::Half a) { use(T(a), float(a) * 2); }
"""
    assert {"c10::T", "float"}.isdisjoint(stop.name for stop in trace(tmp_path, sketch, "start").stops)
