"""Python that is compiled for a device."""

import pytest
from support import check_trace, edges, trace
from witnessing import check_witnessed, witnessed_audit

TUNED = '@triton.autotune(configs=[triton.Config({"BLOCK": 64})], key=["n"])\n'
GUESSED = '@triton.heuristics({"EVEN": lambda given: given["n"] % 2 == 0})\n'


@pytest.mark.parametrize(
    "decorators",
    ["@triton.jit\n", "@jit\n", '@triton.jit(do_not_specialize=["n"])\n', f"{TUNED}{GUESSED}@triton.jit\n"],
)
def test_a_subscripted_call_is_a_launch(tmp_path, decorators):
    sketch = f"""
--- app.py
import triton
from triton import jit
{decorators}def fill(out, n): ...  # reaches
{decorators}def decoy(out, n): ...
def start(out, n):
    fill[(n,)](out, n)
"""
    chain = check_witnessed(tmp_path, sketch, "app.start")
    assert edges(chain)["app.start", "app.fill"].kind == "launch"
    assert (chain.nodes[1].role, chain.nodes[1].backend) == ("kernel", "triton")


@pytest.mark.parametrize(
    "body",
    [
        "kernel = fill; kernel[grid](out)",
        "launch = fill[grid]; launch(out)",
        "triton.autotune(configs=[], key=[])(fill)[grid](out)",
        "torch.library.wrap_triton(fill)[grid](out)",
    ],
)
def test_a_kernel_is_followed_as_a_value(tmp_path, body):
    sketch = f"""
        --- kernels.py
        import triton
        @triton.jit
        def fill(out): ...  # reaches
        --- app.py
        import torch
        import triton
        from kernels import fill
        def start(out, grid): {body}
    """
    assert check_witnessed(tmp_path, sketch, "app.start").nodes[1].role == "kernel"


def test_another_librarys_jit_makes_no_kernel(tmp_path):
    sketch = """
        --- app.py
        from numba import jit
        @jit
        def fill(out): ...  # reaches
        def start(out): fill(out)
    """
    assert check_trace(tmp_path, sketch, "app.start").nodes[1].role == "python"


def test_helpers_are_no_kernels_and_device_code_is_no_api(tmp_path):
    sketch = """
        --- lab/__init__.py
        import triton
        @triton.jit
        def clamp(x): return x
        @triton.jit
        def fill(out): clamp(out)
        @triton.jit
        def forgotten(out): clamp(out)
        def start(out): fill[(1,)](out)
    """
    reach = witnessed_audit(tmp_path, sketch).reach
    assert [(row.python_name, row.status, row.kernels) for row in reach.apis] == [("lab.start", "kernel", 1)]
    assert {row.kernel: (row.backend, row.nearest_api, row.reason) for row in reach.kernels} == {
        "lab.fill": ("triton", "lab.start", ""),
        "lab.forgotten": ("triton", "", "no call or launch of it was found"),
    }


@pytest.mark.parametrize(("backend", "marker"), [("gpu", "# reaches"), ("cpu", "")])
def test_with_pytorch_a_triton_kernel_belongs_to_the_gpu(tmp_path, backend, marker):
    sketch = f"""
        --- app.py
        import torch
        import triton
        @triton.jit
        def fill(out): ...  {marker}
        def start(out): fill[(1,)](out)
    """
    check_trace(tmp_path, sketch, "app.start", backend=backend)


def test_a_kernel_that_a_class_holds_is_launched_through_the_class_cell(tmp_path):
    sketch = """
--- app.py
import triton
@triton.jit
def fill(out): pass
class Filler:
    kernel = fill
    @staticmethod
    def start(out): __class__.kernel[1,](out)
"""
    assert [node.name for node in trace(tmp_path, sketch, "app.Filler.start").nodes if node.role == "kernel"] == [
        "app.fill"
    ]
