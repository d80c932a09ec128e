"""Argument, guard, order and boundary rules."""

import pytest
from rule_trial import at, check_rule, findings, verdicts


def sketch(kind, keys, code):
    defers = '[[macro]]\nnames = ["AT_EXIT"]\nmeans = "defers"\n'
    return f'--- valhalla.toml\n{defers}[[rule]]\nid = "r"\nkind = "{kind}"\n{keys}\n--- a.cpp\n{code}'


NOT_PLAIN = 'calls = ["copy_async"]\nargument = 1\nforbid = ["PLAIN"]'


def test_an_argument_is_followed_through_locals_constants_and_choices(tmp_path):
    code = """const Kind kUsual = PLAIN;
#define COPY(kind) copy_async(0, kind)
void literal() { copy_async(0, PLAIN); }  // violated
void other() { copy_async(0, BUFFERED); copy_sync(0, PLAIN); }
void named() { copy_async(0, kUsual); }  // violated
void wrapped() { COPY(PLAIN); }  // violated
void chosen(bool host) { auto kind = host ? PLAIN : DEVICE; copy_async(0, kind); }  // violated
void replaced(bool host) { Kind kind = PLAIN; if (host) kind = BUFFERED; else kind = DEVICE; copy_async(0, kind); }
void fixed_up(bool host) { Kind kind = host ? PLAIN : DEVICE; if (kind == PLAIN) kind = BUFFERED; copy_async(0, kind); }
void rewritten(bool async, bool host) {
    Kind kind = host ? PLAIN : DEVICE;
    kind = (async && kind == PLAIN) ? BUFFERED : kind;
    if (async) copy_async(0, kind);
    copy_async(0, kind);  // violated
}
void looped() { Kind kind = DEVICE; for (;;) { copy_async(0, kind); kind = PLAIN; } }  // violated
void filled() { Kind kind = DEVICE; read(&kind); copy_async(0, kind); }  // unknown
void numbered() { copy_async(0, 1); }  // unknown
"""
    check_rule(tmp_path, sketch("argument", NOT_PLAIN, code))


def test_an_argument_is_followed_through_fields_parameters_and_results(tmp_path):
    code = """class Task {
    Kind kind_ = DEVICE;
    void init(bool host) { if (host) kind_ = PLAIN; }
    void run() { copy_async(0, kind_); }  // violated: medium
    void pick(bool host) { copy_async(0, host ? BUFFERED : kind_); }  // unknown
};
Kind usual() { return PLAIN; }
void returned() { copy_async(0, usual()); }  // violated
void passed(Kind kind) { copy_async(0, kind); }
void caller() { passed(BUFFERED); }
void exported(Kind kind) { copy_async(0, kind); }  // unknown
"""
    found = check_rule(tmp_path, sketch("argument", NOT_PLAIN, code))
    assert at(found, 4).message == "argument 1 of copy_async may be PLAIN"
    assert at(found, 4).steps[0].line == 3


def test_allowed_numbers_and_default_arguments(tmp_path):
    code = """constexpr int kLine = 1 << 5;
int align(int size, int to = 8);
void good() { align(1, kLine); }
void bad() { align(1); }  // violated
"""
    check_rule(tmp_path, sketch("argument", 'calls = ["align"]\nargument = 1\nallow = [32, 64]', code))


def test_a_call_on_an_object_of_unknown_class_is_a_doubt(tmp_path):
    code = """struct Queue { void push(int); };
struct Stack { void push(int); };
void known(Queue &queue, Stack &stack) { queue.push(0); stack.push(1); }
void vague() { lookup()->push(1); }  // unknown
"""
    check_rule(tmp_path, sketch("argument", 'calls = ["Queue::push"]\nargument = 0\nallow = [0]', code))


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("argument", NOT_PLAIN),
        ("guard", 'calls = ["absent"]\nwhen = ["async"]'),
        ("order", 'first = ["absent"]\nthen = ["run"]'),
        ("boundary", 'forbid = ["Absent::*"]'),
        ("boundary", 'forbid = ["run"]\npaths = ["elsewhere/"]'),
    ],
)
def test_a_rule_that_selects_nothing_is_unknown(tmp_path, kind, keys):
    assert verdicts(findings(tmp_path, sketch(kind, keys, "void f() { run(); }\n"))) == {"r": "unknown"}


def test_a_guard_may_be_a_getter_an_early_return_or_in_every_caller(tmp_path):
    code = """struct Model { bool async_; bool is_async() const { return async_; } };
void direct(Model &m) { if (m.async_) copy(); }
void getter(Model &m, int n) { if (n && m.is_async()) copy(); }
void early(Model &m) { if (!m.async_) return; copy(); }
void wrong_way(Model &m) { if (!m.async_) copy(); }  // violated
void either(Model &m, int n) { if (n || m.async_) copy(); }  // violated
void helper() { copy(); }
void caller(Model &m) { if (m.async_) helper(); }
void shared() { copy(); }  // violated
void careful(Model &m) { if (m.async_) shared(); }
void careless() { shared(); }
"""
    found = check_rule(tmp_path, sketch("guard", 'calls = ["copy"]\nwhen = ["async_"]', code))
    assert [step.line for step in at(found, 9).steps] == [11, 9]


def test_unless(tmp_path):
    code = "void a(bool capturing) { if (!capturing) sync(); }\nvoid b(bool capturing) { sync(); }  // violated\n"
    check_rule(tmp_path, sketch("guard", 'calls = ["sync"]\nunless = ["capturing"]', code))


def test_a_dropped_result(tmp_path):
    code = """int tested() { if (reserve(0) != 0) return 1; return reserve(0); }
void meant() { (void)reserve(0); }
void dropped() { reserve(0); }  // violated
void stored() { int status = reserve(0); }  // violated
int read() { int status = 0; status = reserve(0); return status; }
void by_output() { void *p = nullptr; reserve(&p); if (!p) return; }  // violated: low
"""
    check_rule(tmp_path, sketch("guard", 'calls = ["reserve"]\nresult_used = true', code))


def test_order_follows_control_flow_and_not_the_text(tmp_path):
    code = """void good() { release(); reset(); }
void bad() { reset(); release(); }  // violated
void apart(bool last) { if (last) { reset(); return; } release(); }
void rounds() { for (;;) { release(); reset(); } }
void deferred() { AT_EXIT([] { reset(); }); release(); }
void deferred_late() { AT_EXIT([] { release(); }); reset(); }  // violated
void drop() { release(); }
void indirect() { reset(); drop(); }  // violated: medium
void stop() { reset(); }
void indirect_reset() { stop(); release(); }  // violated: medium
"""
    check_rule(tmp_path, sketch("order", 'first = ["release"]\nthen = ["reset"]', code))


def test_a_test_that_is_made_twice_goes_the_same_way(tmp_path):
    code = """void begin(); void end(); void work();
void paired(bool timed) { if (timed) begin(); work(); if (timed) end(); }
void crossed(bool timed, bool other) { if (timed) begin(); work(); if (other) end(); }  // violated
"""
    check_rule(tmp_path, sketch("order", 'first = ["begin"]\nthen = ["end"]\nneeds = "then"', code))


def test_first_is_needed_only_when_it_is_said_to_be(tmp_path):
    code = """struct Model { bool async; };
void always() { sync(); unload(); }
void if_async(Model *m) { if (m != nullptr && m->async) sync(); unload(); }
void wait() { sync(); }
void by_helper() { wait(); unload(); }
void inner() { unload(); }
void outer() { sync(); inner(); }
void never() { unload(); }  // violated
void sometimes(int n) { if (n) sync(); unload(); }  // violated
void late() { unload(); sync(); }  // violated
"""
    check_rule(
        tmp_path, sketch("order", 'first = ["sync"]\nthen = ["unload"]\nneeds = "first"\nwhen = ["async"]', code)
    )


def test_a_pair_is_closed_on_every_path(tmp_path):
    code = """void paired() { begin(); end(); }
void guarded(int n) { begin(); AT_EXIT([] { end(); }); if (n) return; work(); }
int failed() { int status = begin(); if (status) return status; end(); return 0; }
struct Range { Range() { begin(); } ~Range() { end(); } };
void early(int n) {
    begin();  // violated
    if (n) return;
    end();
}
void two() { Range *a = begin(), *b = begin(); if (a != nullptr) end(); if (b) end(); }
int reused() { int status = begin(); if (status) return 1;  // violated
    status = work(); if (status) return 1;
    end(); return 0; }
void left_open() { begin(); }  // violated: medium
void *opened() { void *range = begin(); return range; }  // unknown
int if_open() { void *range = begin(); if (range != nullptr) { work(); end(); } return 0; }
"""
    found = check_rule(tmp_path, sketch("order", 'first = ["begin"]\nthen = ["end"]\nneeds = "then"', code))
    assert at(found, 6).steps[0].line == 7


def test_a_boundary_lets_through_what_is_allowed_and_what_only_reads(tmp_path):
    check_rule(
        tmp_path,
        """
        --- valhalla.toml
        [[rule]]
        id = "r"
        kind = "boundary"
        paths = ["tasks/"]
        forbid = ["Model::*"]
        allow = ["Get*"]
        allow_const = true
        --- model.h
        struct Model { int GetId(); int size() const; void SetId(int); int count; };
        struct Other { void SetId(int); };
        inline void outside(Model &model) { model.SetId(1); }
        --- tasks/copy.cpp
        #include "../model.h"
        void init(Model *model, Other &other) {
            model->GetId();
            other.SetId(model->size() + model->count);
            model->SetId(1);  // violated
            model->count = 2;  // violated
        }
        """,
    )


def test_a_boundary_round_code_outside_the_tree(tmp_path):
    code = """struct Store { sql::Link link; void save(); };
void Store::save() { link.run(); }  // violated
void load(sql::Link &given) { given.run(); }  // violated
void open() { sql::connect(); }  // violated
"""
    check_rule(tmp_path, sketch("boundary", 'forbid = ["sql::*", "sql::Link::*"]', code))


def test_only_the_trusted_may_call(tmp_path):
    keys = 'forbid = ["store"]\ntrusted = ["parse"]'
    code = "void store() { store(); }\nvoid parse() { store(); }\n"
    assert verdicts(findings(tmp_path, sketch("boundary", keys, code))) == {"r": "holds"}
    check_rule(tmp_path, sketch("boundary", keys, code + "void sneak() { run(store); }  // violated\n"))


def test_a_rule_caps_its_confidence(tmp_path):
    keys = 'forbid = ["exit"]\nconfidence = "low"'
    check_rule(tmp_path, sketch("boundary", keys, "void f() { exit(1); }  // violated: low\n"))
