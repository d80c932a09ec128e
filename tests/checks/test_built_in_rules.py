from rule_trial import findings
from support import project

from valhalla_audit.pipeline.rule_examples import example_faults

GE = """
--- graph/load/model_manager/model_args_manager.h
struct ModelArgsManager { void UpdateForExecute(); };
"""


def test_each_rule_of_ge_gets_a_row_and_none_holds_on_nothing(tmp_path):
    with project(tmp_path, GE) as opened:
        rules = [rule for rule in opened.plan.settings.rule if rule.id.startswith("ge.")]
        found = [finding for finding in opened.checked.findings if finding.rule.startswith("ge.")]
        faults = [fault for rule in rules for fault in example_faults(rule, opened.plan.settings)]
    assert {finding.rule for finding in found} == {rule.id for rule in rules} > {"ge.hot-path-log"}
    assert "holds" not in {finding.verdict for finding in found}
    assert faults == []


def test_an_older_copy_of_ge_is_not_held_to_its_rules(tmp_path):
    found = findings(tmp_path, "--- model_manager/davinci_model.h\nstruct DavinciModel { void NnExecute(); };\n")
    assert not [finding for finding in found if finding.rule.startswith("ge.")]


def test_the_layout_of_a_convolution_is_corroborated(tmp_path):
    sketch = """
        --- nn/layer/conv.py
        class Conv2d:
            def __init__(self, data_format="NCHW"): ...
        --- ops/operations/nn_ops.py
        class Conv2D:
            def __init__(self, data_format="NCHW"): ...
        --- conv.h
        enum Format { NCHW, NHWC };
        namespace ops { struct Conv2D { void Init(Format format = NCHW); }; }
        """
    with project(tmp_path, sketch, templates=("mindspore",)) as opened:
        assert {(row.verdict, row.anchors) for row in opened.checked.claims} == {("corroborated", 3)}
