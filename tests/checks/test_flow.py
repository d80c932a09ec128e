import pytest
from support import marked, project

from valhalla_audit.model.errors import InputError

RULE = '--- valhalla.toml\n[[rule]]\nid = "sizes"\nkind = "flow"\n'


def check(folder, keys, code):
    sketch = f"{RULE}{keys}\n--- a.cpp\n{code}"
    with project(folder, sketch) as opened:
        found = opened.checked.findings
    got = {(f.path, f.line): f.confidence if f.verdict == "violated" else f.verdict for f in found}
    assert got == marked(sketch, "finding")
    return found


def test_arithmetic_on_sizes_must_follow_a_check(tmp_path):
    code = """
    void f(int64_t offset, int64_t size, int64_t rows, std::vector<int> items, char *base, float scale_size) {
      int64_t total_size = rows;
      total_size += size;  // finding: low
      int64_t bytes = rows * size;  // finding: medium
      uint32_t arg_size = static_cast<uint32_t>(items.size() * sizeof(int));  // finding: high
      size_t held_size = items.size() * sizeof(int);
      if (AddOverflows(offset, size)) { return; }
      int64_t end = offset + size;
      char *at = base + offset;
      use(rows * rows, size + 1, scale_size * 2);
    }
    """
    check(tmp_path, 'operators = ["+", "*"]\nnames = ["*size*", "*offset*"]\nchecked_by = ["*Overflow*"]', code)


def test_an_argument_must_come_from_a_needed_call_on_every_path(tmp_path):
    code = """
    void f(int given, bool fast) {
      int size = Align(given);
      Reserve(0, size);
      Reserve(0, 64);
      Reserve(0, given);  // finding: unknown
      if (fast) { size = Guess(); }
      Reserve(0, size);  // finding: high
      Reserve(0, Align(given) + 1);  // finding: high
      Verify(size);
      Reserve(0, size);
    }
    """
    found = check(tmp_path, 'calls = ["Reserve"]\nargument = 1\nneeds = ["Align"]\nchecked_by = ["Verify"]', code)
    assert [step.note for finding in found if finding.line == 8 for step in finding.steps] == ["it may come from Guess"]


def test_a_forbidden_producer_is_followed_through_arithmetic_and_out_arguments(tmp_path):
    code = """
    void f() {
      int length = 0;
      Receive(&length);
      Reserve(length * 2);  // finding: high
      length = 4;
      Reserve(length);
    }
    """
    check(tmp_path, 'calls = ["Reserve"]\nforbids = ["Receive"]', code)


def test_a_rule_that_every_site_keeps_holds(tmp_path):
    check(tmp_path, 'calls = ["Reserve"]\nneeds = ["Align"]', "void f(int n) { Reserve(Align(n)); }  // finding: holds")


@pytest.mark.parametrize(
    "keys",
    [
        "",
        'calls = ["f"]',
        'operators = ["+"]\nneeds = ["f"]',
        'operators = ["%"]',
        'hazard = "unbounded-exp"\ncalls = ["f"]',
    ],
)
def test_a_rule_that_says_too_little_or_too_much_is_refused(tmp_path, keys):
    with pytest.raises(InputError, match=r"valhalla\.toml"):
        check(tmp_path, keys, "")
