import pytest
from rule_trial import check_rule, findings, verdicts
from support import project, run

from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.tables import read_table
from valhalla_audit.pipeline.rule_examples import example_faults

SOURCE = """
--- conv.h
#define MAX_RANK (4 + 4)
namespace nn {
enum Format { NCHW = 0b01U, NHWC };
constexpr auto kLayout = "NCHW";
struct Kernel { std::string layout_{kLayout}; char *names[MAX_RANK]; std::array<int, 3> pads; };
struct Conv { void Init(int size, Format format = NCHW); void ApplyDefaults(); };
inline void Conv::Init(int size, Format format) {}
}
--- pkg/__init__.py
from .layers import Conv2d
--- pkg/layers.py
LAYOUT = "NCHW"
class Conv2d:
    groups: int = -1
    def __init__(self, size, layout=LAYOUT, bias=False, mode=compute()): ...
"""


def fact(name, keys):
    return f'[[rule]]\nid = "{name}"\nkind = "fact"\n{keys}\n'


FACTS = {
    'symbol = "nn::Conv::Init"\nexpect.count = 1': "holds",
    'symbol = "NHWC"\nexpect.value = 2': "holds",
    'symbol = "NHWC"\nexpect.value = { min = 3 }': "violated",
    'symbol = "MAX_RANK"\nexpect.value = { min = 1, max = 8 }': "holds",
    'symbol = "Kernel::layout_"\nexpect.value = "NCHW"': "holds",
    'symbol = "Kernel::layout_"\nexpect.value = "nchw"': "violated",
    'symbol = "Kernel::names"\nexpect.size = 8': "holds",
    'symbol = "Kernel::pads"\nexpect = { size = 3, type = "std::array<int,3>" }': "holds",
    'symbol = "Format"\nexpect.members = ["NCHW", "NHWC"]': "holds",
    'symbol = "Format"\nexpect.members = ["NCHW"]': "violated",
    'symbol = "Conv::Init"\nparameter = "format"\nexpect.default = "NCHW"': "holds",
    'symbol = "Conv::Init"\nparameter = "format"\nexpect.default = "NHWC"': "violated",
    'symbol = "Conv::Init"\nparameter = "size"\nexpect.default = 1': "unknown",
    'symbol = "Conv2d"\nparameter = "layout"\nexpect.default = "NCHW"': "holds",
    'symbol = "pkg.Conv2d"\nparameter = "bias"\nexpect.default = false': "holds",
    'symbol = "pkg.Conv2d"\nparameter = "bias"\nexpect.default = true': "violated",
    'symbol = "Conv2d"\nparameter = "mode"\nexpect.default = 1': "unknown",
    'symbol = "Conv2d.groups"\nexpect = { value = -1, type = "int" }': "holds",
    'symbol = "layers.LAYOUT"\nexpect.value = "NCHW"': "holds",
    'symbol = "Kernel::Init"': "violated",
    'symbol = "Gone"\nexpect.value = 1': "unknown",
    'files = "*.py"\nexpect = { count = 2, lines = 5 }': "holds",
    'files = "*.py"\nexpect.lines = { min = 100 }': "violated",
    'files = "*.rs"': "violated",
}


def test_facts(tmp_path):
    rules = "".join(fact(f"f{number}", keys) for number, keys in enumerate(FACTS))
    found = verdicts(findings(tmp_path, f"{SOURCE}--- valhalla.toml\n{rules}"))
    assert {keys: found[f"f{number}"] for number, keys in enumerate(FACTS)} == FACTS


def test_a_missing_symbol_comes_with_the_nearest(tmp_path):
    (finding,) = findings(tmp_path, f"{SOURCE}--- valhalla.toml\n" + fact("f", 'symbol = "Conv::ApplyDefault"'))
    assert finding.message == "'Conv::ApplyDefault' was not found; the nearest is nn::Conv::ApplyDefaults"


def test_a_review_is_never_held(tmp_path):
    rule = '[[rule]]\nid = "r"\nkind = "review"\ntext = "It is fast."\nanchors = ["Conv2d", "Kernel", "Gone"]\n'
    (finding,) = findings(tmp_path, f"{SOURCE}--- valhalla.toml\n{rule}")
    assert (finding.verdict, finding.message) == ("unknown", "needs review: It is fast. (not found: Gone)")
    assert [(step.path, step.line) for step in finding.steps] == [("pkg/layers.py", 2), ("conv.h", 5)]


CLAIMED = (
    f"{SOURCE}--- other.h\nconst int kOne = 1;\n--- valhalla.toml\n"
    + fact("layer", 'symbol = "Conv2d"')
    + fact("operator", 'symbol = "Conv::Init"')
    + fact("beside", 'symbol = "Kernel"')
    + fact("kernel", 'symbol = "kOne"')
    + fact("wrong", 'symbol = "kOne"\nexpect.value = 2')
    + fact("open", 'symbol = "Gone"\nexpect.value = 2')
    + '[[claim]]\nid = "c"\ntext = "It is so."\nrules = '
)


@pytest.mark.parametrize(
    ("rules", "standing"),
    [
        (["layer", "operator", "kernel"], "corroborated"),
        (["layer", "operator", "beside"], "supported"),
        (["layer", "layer", "open"], "supported"),
        (["layer", "operator", "kernel", "wrong"], "refuted"),
        (["open"], "unknown"),
    ],
)
def test_a_claim_needs_three_files_to_be_corroborated(tmp_path, rules, standing):
    with project(tmp_path, f"{CLAIMED}{rules}\n") as opened:
        assert {row.verdict for row in opened.checked.claims} == {standing}


def test_a_claim_on_a_rule_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(InputError, match="rests on 'layr'") as refusal:
        findings(tmp_path, f"{CLAIMED}['layr']\n")
    assert refusal.value.hint == "did you mean 'layer'?"


OPTIONS = """
--- valhalla.toml
[[options]]
id = "lib"
calls = ["*Option"]
default = 1
min = 2
max = 3
read_by = ["find"]
dictionaries = ["tuning"]
--- options.cpp
enum class Key { SPLIT, NAMES, SPARE, WIDE };
enum Start { OFF, ON };
struct NumberOption { NumberOption(std::string name, int value = 0, int min = 0, uint32_t max = 9); };
struct ListOption { ListOption(std::string name, std::vector<int> value = {}); };
const Row TABLE[] = {
    {Key::SPLIT, [] { return std::make_unique<NumberOption>("split", 4, 1, 4); }},
    {Key::NAMES, [] { return std::make_unique<ListOption>("names"); }},
    {Key::SPARE, [] { return new NumberOption("spare", ON); }},  // violated
    {Key::WIDE, [] { return NumberOption("wide", 0, 0, std::numeric_limits<uint16_t>::max()); }},
};
void use() { find(Key::SPLIT); find(Key::NAMES); find("wide"); }
--- app.py
def build(n):
    compile(tuning={
        "split": 5,  # violated
        "names": ["a"],
        "splt": 1,  # violated
        "wide": n,  # unknown
    })
    shared = dict(split=0)  # violated
    settings = {"tuning": {"wide": 7, **shared}, "other": {"splt": 1}}
"""


def test_options_that_are_never_read_or_wrongly_passed(tmp_path):
    found = check_rule(tmp_path, OPTIONS)
    assert "no option is named 'splt': did you mean 'split'?" in [finding.message for finding in found]


def test_the_pack_has_the_tables_and_verifies(tmp_path):
    rules = fact("split", 'option = "split"\nexpect = { default = 4, min = 1, max = 4, type = "NumberOption" }')
    claim = '[[claim]]\nid = "c"\ntext = "Splits are bounded."\nrules = ["split"]\n'
    findings(tmp_path / "tree", OPTIONS.replace("[[options]]", f"{rules}{claim}[[options]]"))
    assert run("audit", tmp_path / "tree", "-o", tmp_path / "pack").exit_code == 0
    options = read_table((tmp_path / "pack/evidence/options.csv").read_bytes())
    assert [[row[key] for key in ("name", "type", "default", "min", "max", "key")] for row in options] == [
        ["split", "NumberOption", "4", "1", "4", "Key::SPLIT"],
        ["names", "ListOption", "", "", "", "Key::NAMES"],
        ["spare", "NumberOption", "1", "0", "9", "Key::SPARE"],
        ["wide", "NumberOption", "0", "0", "65535", "Key::WIDE"],
    ]
    (row,) = read_table((tmp_path / "pack/evidence/claims.csv").read_bytes())
    assert (row["verdict"], row["path"], row["line"]) == ("supported", "options.cpp", "6")
    assert run("verify", tmp_path / "pack", "--source", tmp_path / "tree").exit_code == 0


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('kind = "reach"\nroots = ["f"]', "give 'forbid' or 'effects'"),
        ('kind = "reach"\nroots = []\nforbid = ["g"]', "'roots' needs at least one name"),
        ('kind = "reach"\nroots = ["f"]\neffects = ["alloc"]', "unknown value 'alloc'"),
        ('kind = "argument"\ncalls = ["f"]\nargument = -1\nallow = [1]', "argument"),
        ('kind = "guard"\ncalls = ["f"]', "exactly one of the keys 'when', 'unless', 'result_used'"),
        ('kind = "fact"\nsymbol = "f"\nexpect.default = 1', "with 'symbol', 'expect' takes only value"),
        ('kind = "reech"', "unknown value 'reech'"),
    ],
)
def test_a_wrong_table_is_refused_with_its_place(tmp_path, table, cause):
    with pytest.raises(InputError, match=rf"valhalla\.toml:\d+: rule\[1\].*{cause}"):
        findings(tmp_path, f'{SOURCE}--- valhalla.toml\n[[rule]]\nid = "r"\n{table}\n')


def test_a_rule_is_tried_on_its_examples(tmp_path):
    rule = '[[rule]]\nid = "r"\nkind = "reach"\nroots = ["f"]\nforbid = ["g"]\npaths = ["src/"]\n'
    rule += 'bad_example = "void f() { g(); }"\ngood_example = "void f() { g(); }"\n'
    with project(tmp_path, f"{SOURCE}--- valhalla.toml\n{rule}") as opened:
        settings = opened.plan.settings
    (fault,) = example_faults(settings.rule[-1], settings)
    assert fault.startswith("its good_example gives 'violated', not 'holds'")
