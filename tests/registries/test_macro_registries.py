import pytest
from support import check_trace, edges, project, trace

from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.model.errors import InputError

TEMPLATE = """
--- valhalla.toml
[[backend]]
id = "cpu"
labels = ["Host"]
paths = ["/host/"]

[[backend]]
id = "gpu"
labels = ["Card"]
variants = ["Sparse*"]
paths = ["/card/"]

[[key_constant]]
macro = "DEFINE_OP"
name = 0
value = 1

[[registry]]
id = "kernel"
macro = ["REGISTER"]
backend_argument = 0
key = 1
target = 2
runs = ["Launch"]

[[registry]]
id = "adapter"
macro = ["ADAPT"]
backend = "gpu"
key_is = "value"

[[registry]]
id = "gradient"
purpose = "gradient"
macro = ["GRADIENT"]
key_is = "value"
target = "chained"

[[registry]]
id = "pass"
purpose = "pass"
function = ["Pattern"]
mentions = ["kOp*"]

[[dispatch]]
call = ["Builder::Emit"]
key_is = "value"

[[stop]]
call = ["Kernel::Launch", "Compile"]
detail = "chosen by name"

[[handover]]
base = "Step"
runs = ["Compute"]
kernel = true
--- kernel.h
#define REGISTER(device, op, creator) static int registered_##op = Add(#device, #op, creator)
struct Kernel { virtual bool Launch() = 0; };
struct Builder { void Emit(const char *name); };
struct Op { Op(const char *); const char *name() const; };
constexpr char kMulName[] = "Mul";
DEFINE_OP(kOpMul, std::make_shared<Op>(kMulName));
"""


def rows_of(folder, sketch):
    with project(folder, TEMPLATE + sketch) as opened:
        return operator_mapping(opened.linker.registries)


def test_a_key_leads_to_its_own_kernels_through_classes_creators_and_wrappers(tmp_path):
    check_trace(
        tmp_path,
        TEMPLATE
        + """--- ops.cc
#include "kernel.h"
struct Shared : Kernel {
  bool Launch() override { return Work(); }  // reaches
  virtual bool Work() = 0;
};
struct AddKernel : Shared {
  bool Work() override { return true; }  // reaches
};
struct SubKernel : Shared { bool Work() override { return true; } };
struct CardKernel : Kernel {
  bool Launch() override { return true; }  // reaches
};
#define ON_CARD(op) REGISTER(Card, op, [] { return std::make_shared<CardKernel>(); })
#define ELEMENTWISE(op) ON_CARD(op)
REGISTER(Host, Add, AddKernel);  // reaches
REGISTER(Host, Sub, SubKernel);
ELEMENTWISE(Add);  // reaches
ELEMENTWISE(Sub);
void run(Builder *b) { b->Emit("Add"); }
""",
        "run",
    )


def test_a_shared_kernel_runs_only_the_row_of_its_key(tmp_path):
    check_trace(
        tmp_path,
        TEMPLATE
        + """--- ops.cc
#include "kernel.h"
void DoAdd() {}  // reaches
void DoSub() {}
static const std::map<std::string, void (*)()> kTable = {{"Add", DoAdd}, {"Sub", DoSub}};
struct Arithmetic : Kernel {
  bool Launch() override { kTable.at(name_)(); return true; }  // reaches
  std::string name_;
};
REGISTER(Host, Add, Arithmetic);  // reaches
REGISTER(Host, Sub, Arithmetic);
void run(Builder *b) { b->Emit("Add"); }
""",
        "run",
    )


def test_a_kernel_reaches_only_the_helper_that_its_creator_builds(tmp_path):
    check_trace(
        tmp_path,
        TEMPLATE
        + """--- ops.cc
#include "kernel.h"
struct Helper { virtual int Process() = 0; };
struct AddHelper : Helper {
  int Process() override { return 0; }  // reaches
};
struct SubHelper : Helper { int Process() override { return 0; } };
std::unique_ptr<Helper> MakeAdd() { return std::make_unique<AddHelper>(); }
static const std::vector<std::pair<int, std::unique_ptr<Helper> (*)()>> kCreators = {{32, MakeAdd}};
struct AddKernel : Kernel {
  void Init(int type) { helper_ = std::move(kCreators[type].second()); }
  bool Launch() override { return helper_->Process(); }  // reaches
  std::unique_ptr<Helper> helper_;
};
REGISTER(Host, Add, AddKernel);  // reaches
void run(Builder *b) { b->Emit("Add"); }
""",
        "run",
    )


def test_a_base_that_fills_the_pointer_is_read_for_the_kernel_at_hand(tmp_path):
    chain = trace(
        tmp_path,
        TEMPLATE
        + """--- ops.cc
#include "kernel.h"
template <class Derived> struct Matching {
  void Match() { run_ = static_cast<Derived *>(this)->Table()[0]; }
  std::function<bool(Derived *)> run_;
};
struct AddKernel : Kernel, Matching<AddKernel> {
  bool Launch() override { return run_(this); }
  std::vector<std::function<bool(AddKernel *)>> Table() { return {&AddKernel::Work}; }
  bool Work() { return true; }
};
REGISTER(Host, Add, AddKernel);
void run(Builder *b) { b->Emit("Add"); }
""",
        "run",
    )
    assert ("AddKernel::Launch", "AddKernel::Work") in edges(chain)


def test_keys_are_read_through_constants_and_named_objects(tmp_path):
    sketch = '--- a.cc\n#include "kernel.h"\nADAPT(kOpMul->name());\nADAPT(kMulName);\nADAPT(Prefixed("Mul"));\n'
    assert [(row.operator, row.line, row.duplicate) for row in rows_of(tmp_path, sketch)] == [
        ("Mul", 2, True),
        ("Mul", 3, True),
    ]


KERNELS = """--- host/ops.cc
#include "kernel.h"
struct MulHost : Kernel { bool Launch() override { return true; } };
struct NegHost : Kernel { bool Launch() override { return true; } };
REGISTER(Host, Mul, MulHost);
REGISTER(Host, Neg, NegHost);
void host_only() {}
--- card/ops.cc
#include "kernel.h"
struct MulCard : Kernel { bool Launch() override { return true; } };
struct MulSparse : Kernel { bool Launch() override { return true; } };
REGISTER(Card, Mul, MulCard);
REGISTER(SparseCard, Mul, MulSparse);
--- main.cc
#include "kernel.h"
void host_only();
GRADIENT("Mul").Body([](Builder *b) { b->Emit("Neg"); });
void run(Builder *b) { b->Emit(kMulName); host_only(); }
"""


def kernels(chain):
    return {(node.name, node.backend) for node in chain.nodes if node.role == "kernel"}


def test_special_cases_are_one_stop_until_they_are_asked_for(tmp_path):
    chain = trace(tmp_path, TEMPLATE + KERNELS, "run")
    assert kernels(chain) == {("MulHost::Launch", "cpu"), ("MulCard::Launch", "gpu")}
    assert [stop.name for stop in chain.stops] == ["SparseCard"]
    assert ("MulSparse::Launch", "gpu") in kernels(trace(tmp_path, TEMPLATE + KERNELS, "run", backend="sparsecard"))


@pytest.mark.parametrize("spelled", ["gpu", "GPU", "Card"])
def test_a_back_end_keeps_its_own_kernels_and_folders(tmp_path, spelled):
    chain = trace(tmp_path, TEMPLATE + KERNELS, "run", backend=spelled)
    assert kernels(chain) == {("MulCard::Launch", "gpu")}
    assert "host_only" not in [node.name for node in chain.nodes]


def test_an_unknown_back_end_gets_a_suggestion(tmp_path):
    with pytest.raises(InputError, match="no back end named 'gppu'") as caught:
        trace(tmp_path, TEMPLATE + KERNELS, "run", backend="gppu")
    assert caught.value.hint == "did you mean 'gpu'?"


def test_backward_swaps_an_operator_for_its_gradient_and_runs_that_forwards(tmp_path):
    assert kernels(trace(tmp_path, TEMPLATE + KERNELS, "run", backward=True)) == {("NegHost::Launch", "cpu")}


def test_a_kernel_is_called_by_its_registration(tmp_path):
    chain = trace(tmp_path, TEMPLATE + KERNELS, "NegHost::Launch", callers=True)
    assert ("Neg", "NegHost::Launch") in edges(chain)


def test_the_mapping_says_which_back_ends_lack_a_kernel(tmp_path):
    rows = rows_of(tmp_path, KERNELS + '--- fuse.cc\n#include "kernel.h"\nint Fuse::Pattern() {\n  return kOpMul;\n}\n')
    assert {(row.operator, row.no_kernel_on) for row in rows} == {("Mul", ""), ("Neg", "gpu")}
    assert [(row.kernel, row.line) for row in rows if row.purpose == "pass"] == [("Fuse::Pattern", 3)]
    assert not any(row.duplicate for row in rows)


def test_registrations_under_exclusive_conditions_are_no_duplicates(tmp_path):
    sketch = "--- a.cc\n#ifdef FAST\nREGISTER(Host, Add, Fast);\n#else\nREGISTER(Host, Add, Slow);\n#endif\n"
    rows = rows_of(tmp_path, sketch + "REGISTER(Host, Sub, One);\n--- b.cc\nREGISTER(Host, Sub, Other);\n")
    assert {(row.operator, row.duplicate) for row in rows} == {("Add", False), ("Sub", True)}


def test_stops_end_virtual_calls_outside_and_plain_ones_inside(tmp_path):
    chain = check_trace(
        tmp_path,
        TEMPLATE
        + """--- a.cc
#include "kernel.h"
struct Only : Kernel { bool Launch() override { return true; } };
void Optimise() {}
void Compile() { Optimise(); }  // reaches
void run(Kernel *kernel) { kernel->Launch(); Compile(); }
""",
        "run",
    )
    assert [(stop.name, stop.detail) for stop in chain.stops] == [
        ("Kernel::Launch", "chosen by name"),
        ("Compile", "chosen by name"),
    ]


def test_a_computed_or_unknown_key_is_a_stop(tmp_path):
    sketch = '--- a.cc\n#include "kernel.h"\nvoid run(Builder *b, char *name) { b->Emit(name); b->Emit("Gone"); }\n'
    chain = trace(tmp_path, TEMPLATE + sketch, "run")
    assert [(stop.name, stop.reason) for stop in chain.stops] == [("Emit", "dynamic"), ("Gone", "external")]


def test_a_built_object_is_handed_over_but_its_base_is_not(tmp_path):
    chain = check_trace(
        tmp_path,
        TEMPLATE
        + """--- a.cc
struct Step { virtual void Compute() = 0; };
struct Resize : Step {
  Resize() {}  // reaches
  void Compute() override {}
};
struct RandomResize : Resize {
  RandomResize() : Resize() {}  // reaches
  void Compute() override {}  // reaches
};
Step *build() { return new RandomResize(); }
""",
        "build",
    )
    assert kernels(chain) == {("RandomResize::Compute", "")}


def test_a_small_budget_goes_to_the_kernel_and_the_runtime_before_the_utilities(tmp_path):
    helpers = [f"helper{number}" for number in range(12)]
    sketch = TEMPLATE.replace("[[backend]]", 'fold = ["helper*"]\nruntime = ["dispatch", "launch"]\n[[backend]]', 1)
    sketch += KERNELS + '--- entry.cc\n#include "kernel.h"\n' + "".join(f"void {each}() {{}}\n" for each in helpers)
    sketch += "void side_road() {}\nvoid launch() {}\nvoid dispatch() { side_road(); launch(); }\n"
    sketch += f'void start(Builder *b) {{ {"(); ".join(helpers)}(); dispatch(); b->Emit("Neg"); }}\n'
    chain = trace(tmp_path, sketch, "start", limit=5)
    assert [node.name for node in chain.nodes] == ["start", "dispatch", "launch", "Neg", "NegHost::Launch"]
    assert {stop.name for stop in chain.stops if stop.reason == "budget"} == {"helper0", "side_road"}
