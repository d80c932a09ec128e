"""Operators and gradients that a project adds to PyTorch in Python. PyTorch's own source is absent."""

import pytest
from git_checkout import write
from support import audit, check_trace, files_of, project, run, trace
from witnessing import check_witnessed, witnessed_audit

from valhalla_audit.model.chain import NO_GRADIENT
from valhalla_audit.pipeline.impact import run_impact

CALLER = """
--- app.py
import torch
def run(x): return torch.ops.lab.blur(x)
--- decoys.py
import torch
def decoy(x): ...
torch.library.register_kernel("other::blur", "cpu", decoy)
torch.library.Library("lab", "IMPL").impl("sharpen", decoy, "CPU")
class Shelf:
    def impl(self, name, function, key): ...
Shelf().impl("lab::blur", decoy, "CPU")
--- ops.py
import torch
"""
KERNEL = "def kernel(x): ...  # reaches\n"
LIBRARY = 'library = torch.library.Library("lab", "FRAGMENT")\n'


def names(chain):
    return {node.name for node in chain.nodes[1:]}


@pytest.mark.parametrize(
    ("before", "decorator", "backend"),
    [
        ("", 'torch.library.custom_op("lab::blur", mutates_args=())', ""),
        ("", 'torch.library.custom_op("lab::blur", mutates_args=(), device_types="cuda")', "gpu"),
        ("", 'torch.library.triton_op("lab::blur", mutates_args={})', ""),
        ("", 'torch.library.register_kernel("lab::blur", "cpu")', "cpu"),
        ("", 'torch.library.register_kernel("lab::blur", ["cpu", "cuda"])', "cpu gpu"),
        ("", 'torch.library.impl("lab::blur", "cuda")', "gpu"),
        (LIBRARY, 'torch.library.impl(library, "blur", "CPU")', "cpu"),
        ("from torch.library import register_kernel as on\n", 'on("lab::blur", "cpu")', "cpu"),
        ("on = torch.library.register_kernel\n", 'on("lab::blur", "cpu")', "cpu"),
        ('SPACE = "lab"\n', 'torch.library.impl(f"{SPACE}::blur", "cpu")', "cpu"),
        ('def on_gpu(name): return torch.library.impl("lab::" + name, "cuda")\n', 'on_gpu("blur")', "gpu"),
    ],
)
def test_a_decorator_registers_its_function(tmp_path, before, decorator, backend):
    chain = check_witnessed(tmp_path, f"{CALLER}{before}@{decorator}  # reaches\n{KERNEL}", "app.run")
    assert ([node.backend for node in chain.nodes if node.name == "ops.kernel"], chain.stops) == ([backend], [])


@pytest.mark.parametrize(
    "call",
    [
        'torch.library.custom_op("lab::blur", kernel, mutates_args=())',
        'torch.library.register_kernel("lab::blur", "cpu", kernel)',
        'torch.library.register_kernel(op="lab::blur", func=kernel, device_types="cpu")',
        'torch.library.register_kernel("lab::blur", "cpu")(kernel)',
        'torch.library.impl("lab::blur", "cpu", kernel)',
        'torch.library.impl(library, "blur", "CPU")(kernel)',
        'library.impl("blur", kernel, "CPU")',
        'library.impl("lab::blur", kernel, dispatch_key="CPU")',
    ],
)
def test_a_call_registers_the_function_that_it_is_given(tmp_path, call):
    check_witnessed(tmp_path, f"{CALLER}{LIBRARY}{KERNEL}{call}  # reaches\n", "app.run")


DEFINITIONS = [
    'torch.library.define("lab::blur", "(Tensor x) -> Tensor")',
    'library.define("blur(Tensor x) -> Tensor")',
]


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_a_definition_alone_is_a_stop(tmp_path, definition):
    chain = check_witnessed(tmp_path, f"{CALLER}{LIBRARY}{definition}  # reaches\n", "app.run")
    assert [stop.detail for stop in chain.stops] == ["no implementation of this operator was found"]


@pytest.mark.parametrize("operator", ['"lab::blur"', "torch.ops.lab.blur.default"])
def test_a_definition_with_an_implementation_is_no_stop(tmp_path, operator):
    registration = f'torch.library.register_kernel({operator}, "cpu", kernel)'
    sketch = f"{CALLER}{KERNEL}{DEFINITIONS[0]}  # reaches\n{registration}  # reaches\n"
    assert check_witnessed(tmp_path, sketch, "app.run").stops == []


def test_a_helper_in_another_module_registers_for_each_of_its_callers(tmp_path):
    sketch = f"""{CALLER}
from registering import add_operator
{KERNEL}
def unrelated(x): ...
add_operator(name="blur", function=kernel)  # reaches
add_operator(name="crop", function=unrelated)
--- registering.py
from torch.library import Library
shared = Library("lab", "FRAGMENT")
def add_operator(name, function, library=None):
    chosen = library or shared
    chosen.impl(name, function, dispatch_key="CUDA")
"""
    check_witnessed(tmp_path, sketch, "app.run")


@pytest.mark.parametrize(
    "call", ["torch.ops.lab.blur.default(x)", "operators.blur(x)", "blur(x)"], ids=["overload", "namespace", "operator"]
)
def test_the_ways_to_call_an_operator(tmp_path, call):
    sketch = f"""{CALLER}{KERNEL}
torch.library.impl("lab::blur", "cpu", kernel)  # reaches
operators = torch.ops.lab
blur = torch.ops.lab.blur.default
def use(x): return {call}
"""
    check_witnessed(tmp_path, sketch, "ops.use")


def test_a_custom_operator_is_called_and_extended_as_an_object(tmp_path):
    sketch = f"""{CALLER}
@torch.library.custom_op("lab::blur", mutates_args=())  # reaches
def blur(x): ...  # reaches
@blur.register_kernel("cuda")  # reaches
def on_gpu(x): ...  # reaches
@blur.register_fake
def shape_only(x): ...
def use(x): return blur(x)
"""
    check_witnessed(tmp_path, sketch, "ops.use")


def test_a_function_that_is_only_known_at_run_time_is_a_stop(tmp_path):
    sketch = f'{CALLER}import plugins\ntorch.library.impl("lab::blur", "cpu", plugins.find())  # reaches\n'
    assert [stop.reason for stop in check_trace(tmp_path, sketch, "app.run").stops] == ["dynamic"]


STEPS = """
--- lab/__init__.py
from ._ops import blur
--- lab/_ops.py
import torch
import triton
@triton.jit
def ahead(x): ...
@triton.jit
def back(x): ...
"""
GRADIENTS = {
    "autograd.Function": """
class Blur(torch.autograd.Function):
    @staticmethod
    def forward(context, x): ahead[1,](x)
    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, slope): back[1,](slope)
def blur(x): return Blur.apply(x)
""",
    "a method of the operator": """
@torch.library.custom_op("lab::blur", mutates_args=())
def operator(x): ahead[1,](x)
def gradient(context, slope): back[1,](slope)
operator.register_autograd(gradient)
def blur(x): return operator(x)
""",
    "register_autograd": """
def kernel(x): ahead[1,](x)
def gradient(context, slope): back[1,](slope)
torch.library.register_kernel("lab::blur", "cuda", kernel)
torch.library.register_autograd("lab::blur", gradient)
def blur(x): return torch.ops.lab.blur(x)
""",
}
each_gradient = pytest.mark.parametrize("sketch", [STEPS + each for each in GRADIENTS.values()], ids=list(GRADIENTS))


@each_gradient
def test_a_trace_takes_the_forward_or_the_backward_step(tmp_path, sketch):
    kernels = {"lab._ops.ahead", "lab._ops.back"}
    assert names(trace(tmp_path, sketch, "lab.blur")) & kernels == {"lab._ops.ahead"}
    backward = trace(tmp_path, sketch, "lab.blur", backward=True)
    assert names(backward) & kernels == {"lab._ops.back"}
    assert NO_GRADIENT not in [stop.name for stop in backward.stops]


@each_gradient
def test_the_backward_step_counts_for_reach_callers_and_impact(tmp_path, sketch):
    reach = witnessed_audit(tmp_path, sketch).reach
    assert {row.kernel: row.apis for row in reach.kernels if row.kernel.endswith(("ahead", "back"))} == {
        "lab._ops.ahead": 1,
        "lab._ops.back": 1,
    }
    assert "lab._ops.blur" in names(trace(tmp_path / "tree", sketch, "lab._ops.back", callers=True))
    with project(tmp_path / "tree", sketch) as opened:
        assert [api.name for api in run_impact(opened, ["lab._ops.back"]).apis] == ["lab.blur"]


def test_a_backward_trace_that_finds_no_gradient_says_so(tmp_path):
    sketch = STEPS + "def blur(x): ahead[1,](x)\n"
    assert [stop.name for stop in trace(tmp_path, sketch, "lab.blur", backward=True).stops] == [NO_GRADIENT]
    assert "No gradient was found" in run("trace", "lab.blur", "--source", tmp_path, "--backward").stdout
    assert "gradient" not in run("trace", "lab.blur", "--source", tmp_path).stdout


def test_a_starred_tuple_in_a_return_is_no_syntax_error(tmp_path):
    sketch = """
        --- app.py
        def slope(): ...  # reaches
        def backward(a):
            return a, slope(), *((None,) * 3)
    """
    assert check_trace(tmp_path, sketch, "app.backward").stops == []
    assert run("audit", tmp_path, "-o", tmp_path / "pack").exit_code == 0
    assert "app.py,parsed," in (tmp_path / "pack/evidence/coverage.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("path", "text", "applies"),
    [
        ("z.py", "import torch\n", True),
        ("z.py", "\ufeffimport torch.nn as nn\r\n", True),
        ("z.py", "import os\nfrom torch import nn\n", True),
        ("z.py", "try:\n    import torch\nexcept ImportError:\n    pass\n", True),
        ("z.cu", "#include <torch/extension.h>\n", True),
        ("z.py", "# We never import torch here.\n", False),
        ("z.py", "import torchlight\n", False),
    ],
)
def test_the_template_is_detected_from_what_any_file_uses(tmp_path, path, text, applies):
    write(tmp_path, {f"m{number}.py": "" for number in range(30)} | {path: text})
    with project(tmp_path, "") as opened:
        assert any(each.id == "library kernel" for each in opened.plan.settings.registry) == applies


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"cuda", kernel', '"cuda", gradient'),
        ('"cuda"', '"cpu"'),
        ('register_kernel("lab::blur"', 'register_kernel("lab::crop"'),
        ('torch.library.register_autograd("lab::blur", gradient)', ""),
        ("@triton.jit\ndef back", "def back"),
    ],
)
def test_warm_equals_cold_after_an_edit_to_a_registration(tmp_path, monkeypatch, old, new):
    sketch = STEPS + GRADIENTS["register_autograd"].replace("def blur", "--- lab/api.py\nimport torch\ndef blur")
    sketch, tree = sketch.replace("from ._ops import blur", ""), tmp_path / "tree"
    edited = sketch.replace(old, new)
    assert files_of(edited)["lab/api.py"] == files_of(sketch)["lab/api.py"]
    before, warm = audit(tree, sketch), audit(tree, edited)
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cold"))
    assert warm == audit(tree, edited)
    assert warm.reach != before.reach
