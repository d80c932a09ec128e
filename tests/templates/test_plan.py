import msgspec
import pytest

from valhalla_audit.model.errors import InputError
from valhalla_audit.templates import loader
from valhalla_audit.templates.plan import Plan, Request, make_plan


def plan_of(files, **request):
    stored = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    return make_plan(Request(**request), list(stored), stored.__getitem__)


def mistake_in(text, **others):
    with pytest.raises(InputError) as caught:
        plan_of({"valhalla.toml": text, **others})
    return str(caught.value), caught.value.hint


def test_an_unknown_project_gets_the_base_template_alone():
    assert plan_of({"a.py": ""}).templates == ("base",)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"mindspore/python/mindspore/ops/primitive.py": ""}, ("mindspore",)),
        ({"notmindspore/ops/primitive.py": ""}, ()),
        ({"aten/src/ATen/native/native_functions.yaml": ""}, ("pytorch",)),
        ({"setup.py": "from torch.utils.cpp_extension import CUDAExtension"}, ("pytorch",)),
        ({"setup.py": "from setuptools import setup"}, ()),
        ({"math/abs/op_host/abs_def.cpp": "OP_ADD(Abs);"}, ("cann-ops",)),
    ],
)
def test_detection(files, expected):
    assert plan_of(files).templates == ("base", *expected)


@pytest.mark.parametrize("name", loader.built_in_names())
def test_a_plan_survives_the_manifest(name):
    plan = plan_of({}, templates=(name,))
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan


def test_later_files_add_to_lists_and_win_over_values():
    files = {
        "valhalla.toml": 'extends = ["audit/team.toml"]\nentries = ["b", "a"]\nlink_base = ""',
        "audit/team.toml": 'extends = ["shared.toml"]\nentries = ["a"]\nlink_base = "https://example.org/x"',
        "audit/shared.toml": 'exclude = ["gen/"]',
    }
    plan = plan_of(files, entries=("c",), exclude=("old/",))
    assert plan.templates == ("base", "audit/shared.toml", "audit/team.toml", "valhalla.toml")
    assert plan.settings.entries == ("b", "a", "c")
    assert plan.settings.exclude[-2:] == ("gen/", "old/")
    assert plan.link_base == ""


def test_a_part_with_its_own_detection_applies_only_where_it_is_detected():
    files = {"valhalla.toml": 'extends = ["v2.toml"]', "v2.toml": 'exclude = ["old/"]\ndetect = [{path = "new/*.cc"}]'}
    assert "old/" not in plan_of(files).settings.exclude
    assert "old/" in plan_of({**files, "src/new/a.cc": ""}).settings.exclude


def test_only_built_in_entries_are_optional():
    plan = plan_of({}, templates=("pytorch",), entries=("torch.nn.ReLU",))
    assert "torch.nn.Conv2d" in plan.optional_entries
    assert "torch.nn.ReLU" not in plan.optional_entries


def test_a_file_on_disk_extends_its_neighbour_and_leaves_no_path_in_the_plan(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = ["theirs.toml"]')
    (tmp_path / "theirs.toml").write_text('entries = ["f"]')
    plan = plan_of({}, templates=(str(tmp_path / "mine.toml"),))
    assert plan.settings.entries == ("f",)
    assert tmp_path.name.encode() not in msgspec.json.encode(plan)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    text = '# 设置\r\nexclude = ["生成的代码/"]\r\n'
    assert plan_of({"Valhalla.toml": text.encode(encoding)}).settings.exclude[-1] == "生成的代码/"


MACRO = '[[macro]]\nnames = ["A"]\nmeans = "mask"\n'


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ('\nentrys = ["a"]', "valhalla.toml:2: entrys: unknown key", "did you mean 'entries'?"),
        ('entries = "a"', "valhalla.toml:1: entries: expected a list, not a string", 'write entries = ["a"]'),
        (MACRO + MACRO.replace("mask", "throw"), ":6: macro[2].means: unknown value 'throw'", "'throws'"),
        (MACRO + "argumnet = 1", ":4: macro[1].argumnet: unknown key", "'argument'"),
        (MACRO + 'entries = ["a"]', ":4: macro[1].entries: unknown key", "move it above"),
        (MACRO + 'argument = "1"', "expected a whole number, not a string", "without quotes"),
        ('[macro]\nnames = ["A"]', ":1: macro: expected a list, not a table", "[[macro]]"),
        ('[[macro]]\nnames = ["A"]', ":1: macro[1]: the key 'means' is missing", "means ="),
        ("\nentries = [“a”]", "valhalla.toml:2: not valid TOML", "ASCII"),
        ('exclude = ["src\\gen"]', "valhalla.toml:1: not valid TOML", "backslash"),
        ('extends = ["pytorh"]', "valhalla.toml:1: extends[1]: no template named 'pytorh'", "'pytorch'"),
        ('extends = ["../outside.toml"]', "the source has no file '../outside.toml'", "--template"),
        ('extends = ["valhalla.toml"]', "in a circle: valhalla.toml -> valhalla.toml", "remove"),
        ("a = " + "[" * 5000, "too deep", ""),
        ("#" * (loader.MAX_BYTES + 1), "larger than the limit", ""),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_gets_its_file_its_key_and_a_suggestion(text, message, hint):
    said, suggested = mistake_in(text)
    assert message in said
    assert hint in suggested


def test_a_missing_template_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read the template .*gone\.toml"):
        plan_of({}, templates=(str(tmp_path / "gone.toml"),))
