from rule_trial import at, check_rule, findings, verdicts

MACROS = """
--- valhalla.toml
[[macro]]
names = ["INFO"]
means = "logs"
level = "INFO"
[[macro]]
names = ["WARN"]
means = "logs"
level = "WARNING"
[[macro]]
names = ["ERROR"]
means = "logs"
level = "ERROR"
[[macro]]
names = ["CHECK"]
means = "returns"
argument = 0
[[macro]]
names = ["WHEN"]
means = "guards"
argument = 0
when = "true"
"""


def sketch(keys, code):
    return f'{MACROS}[[rule]]\nid = "hot"\nkind = "reach"\nroots = ["step"]\n{keys}\n--- a.cpp\n{code}'


def test_the_witness_has_each_edge_and_the_tests_that_decide_it(tmp_path):
    code = """void grow(int n) {
    CHECK(n >= 0);
    if (n == 1) return;
    device_alloc(n);  // violated
}
void cold() { device_alloc(1); }
void step(bool full) {
    if (full) grow(2);
}
"""
    (finding,) = check_rule(tmp_path, sketch('forbid = ["device_alloc"]', code))
    assert finding.message == "grow calls device_alloc, under step (steady state)"
    assert [(step.line, step.note) for step in finding.steps] == [
        (7, "step"),
        (8, "only if full"),
        (8, "calls grow"),
        (3, "unless n == 1"),
        (4, "calls device_alloc"),
    ]


def test_paths_are_classed_and_error_paths_are_not_reported(tmp_path):
    code = """struct Model { bool profiling; void *pool; void step(int kind); bool on() { return profiling; } };
void Model::step(int kind) {
    take();  // violated
    WHEN(profiling, take());  // violated: medium
    const bool timed = on();
    if (timed && kind) take();  // violated: medium
    if (timed || kind) take();  // violated
    if (!profiling) take();  // violated
    if (pool == nullptr) pool = take();  // violated: medium
    static void *once = take();  // violated: medium
    INFO("%p", take());  // violated: medium
    if (run() != SUCCESS) take();
    if (kind < 0) { take(); ERROR("bad"); }
    if (kind > 9) { WARN("odd"); take(); return; }
    if (kind > 8) { WARN("slow"); take(); }  // violated
    CHECK(kind != 7, take());
    try { run(); } catch (...) { take(); }
    switch (kind) {
        case 1: take(); break;  // violated
        default: take(); ERROR("no such kind");
    }
    if (!profiling) return;
    take();  // violated: medium
}
"""
    found = check_rule(tmp_path, sketch('forbid = ["take"]', code))
    assert [at(found, line).message.rpartition("(")[2] for line in (3, 4, 9)] == [
        "steady state)",
        "opt-in)",
        "first call)",
    ]
    assert (at(found, 3).severity, at(found, 4).severity) == ("warning", "note")


def test_a_failure_after_a_search_does_not_hide_the_search(tmp_path):
    code = """int step(int n) {
    if (n == 0) return 0;
    for (int i = 0; i < n; ++i)
        if (take()) return 0;  // violated
    ERROR("none");
    return 1;
}
"""
    check_rule(tmp_path, sketch('forbid = ["take"]', code))


def test_every_path_counts_error_handling_too(tmp_path):
    code = "void step() {\nif (run() != OK) take();  // violated\n}\n"
    check_rule(tmp_path, sketch('forbid = ["take"]\nevery_path = true', code))


def test_a_site_is_shown_by_the_way_that_runs_most_often(tmp_path):
    code = """void leaf() { take(); }  // violated
void far() { leaf(); }
void step(bool debug) { if (debug) leaf(); far(); }
"""
    (finding,) = check_rule(tmp_path, sketch('forbid = ["take"]', code))
    assert "calls far" in [step.note for step in finding.steps]


def test_allocation(tmp_path):
    code = """struct Launch { std::vector<int> offsets; };
std::vector<int> kept;
std::map<int, int> sizes;
std::vector<int> make();
std::vector<int> dims() { return kept; }  // violated: medium
void by_value(std::vector<int> items);
void by_reference(const std::vector<int> &items);
void step(char *buffer, std::vector<int> &out) {
    Launch launch;
    launch.offsets.emplace_back(1);  // violated
    kept.push_back(1);  // violated: medium
    out = kept;  // violated: medium
    out = make();
    auto copy = kept;  // violated: medium
    const auto &view = kept;
    std::vector<int> sized(8);  // violated
    std::vector<int> empty;
    std::array<int, 2> fixed{1, 2};
    empty.reserve(2);  // violated
    empty.push_back(1);  // violated: medium
    auto shared = std::make_shared<Launch>();  // violated
    new (std::nothrow) int;  // violated
    new (buffer) int;
    malloc(4);  // violated
    kept.clear();
    sizes[1] = 2;  // violated: medium
    by_value(kept);  // violated: medium
    by_value(std::move(sized));
    by_reference(dims());
}
"""
    check_rule(tmp_path, sketch('effects = ["allocation"]', code))


def test_clocks_and_locks(tmp_path):
    code = """struct Event { long time(); };
std::mutex mutex;
void step(Event &event) {
    std::chrono::steady_clock::now();  // violated
    time(nullptr);  // violated
    event.time();
    std::lock_guard<std::mutex> held(mutex);  // violated
    mutex.lock();  // violated
}
"""
    check_rule(tmp_path, sketch('effects = ["clock", "lock"]', code))


def test_a_log_is_excused_by_a_test_of_its_level(tmp_path):
    code = """int level;
void detail() {
    if (level > 1) return;
    INFO("quiet");
}
void step() {
    if (level <= 1) INFO("quiet");
    else INFO("loud");  // violated
    detail();
    CHECK(run());
    std::cout << 1;  // violated
}
"""
    check_rule(tmp_path, sketch('effects = ["log"]\nunless = ["level"]', code))


def test_a_macro_of_the_tree_can_be_forbidden_by_name(tmp_path):
    code = "#define TICK() record(1)\nvoid step() {\n  TICK();  // violated\n  record(2);\n}\n"
    check_rule(tmp_path, sketch('forbid = ["TICK"]', code))


def test_virtual_calls_and_the_constructors_of_locals_are_followed(tmp_path):
    code = """struct Task { virtual void run() = 0; };
struct Copy : Task { void run() override { take(); } };  // violated: medium
struct Scope {
    Scope() { take(); }  // violated
    ~Scope() { take(); }  // violated
};
struct Other { void run() { take(); } };
void step(Task *task) { Scope scope; task->run(); }
"""
    check_rule(tmp_path, sketch('forbid = ["take"]', code))


def test_a_stop_is_not_entered_and_the_rule_then_holds(tmp_path):
    code = "struct Pool { static void get() { malloc(1); } };\nvoid step() { Pool::get(); }\n"
    (finding,) = check_rule(tmp_path, sketch('effects = ["allocation"]\nstops = ["Pool::*"]', code))
    assert finding.verdict == "holds"


def test_a_gap_never_gives_holds(tmp_path):
    code = "void step(void (*hook)()) {  // unknown\n  hook();\n}\nvoid take();\n"
    (finding,) = check_rule(tmp_path, sketch('forbid = ["take"]', code))
    assert [step.line for step in finding.steps] == [2]


def test_a_misspelt_name_never_gives_holds(tmp_path):
    (finding,) = findings(tmp_path, sketch('forbid = ["tkae"]', "void step() { take(); }\n"))
    assert (finding.verdict, finding.message) == ("unknown", "no file names tkae, so it may be misspelt")


def test_a_missing_root_never_gives_holds(tmp_path):
    (finding,) = findings(tmp_path, sketch('forbid = ["take"]', "void other() {}\n"))
    assert (finding.verdict, finding.message) == ("unknown", "no symbol named 'step'")


def test_a_branch_that_no_assigned_value_opens_is_only_a_doubt(tmp_path):
    code = """class Model {
    int version = 2;
    void upgrade() { version = 3; }
    void step() {  // unknown
        if (version == 1) take();
        if (version == 3) take();  // violated
    }
};
"""
    check_rule(tmp_path, sketch('forbid = ["take"]', code))


def test_only_what_is_handed_to_a_thread_is_searched(tmp_path):
    code = """void work() { edit(); }  // violated
void step() {
    edit();
    std::thread first(work);
    auto job = [] { edit(); };  // violated
    std::thread second(job);
}
"""
    check_rule(tmp_path, sketch('forbid = ["edit"]\nhanded_to = ["std::thread"]', code))


def test_conditions_are_kept_and_narrowed(tmp_path):
    code = "void step() {\n#ifdef SLOW\n  take();  // violated\n#endif\n}\n"
    (finding,) = check_rule(tmp_path, sketch('forbid = ["take"]', code))
    assert "SLOW" in finding.condition
    assert verdicts(findings(tmp_path, sketch('forbid = ["take"]', code), undefines=("SLOW",))) == {"hot": "holds"}


def test_require(tmp_path):
    code = "void flush() { sync(); }\nvoid step() { flush(); }\n"
    assert verdicts(findings(tmp_path, sketch('require = ["sync", "flush"]', code))) == {"hot": "holds"}
    assert verdicts(findings(tmp_path, sketch('require = ["sync", "close"]', code))) == {"hot": "violated"}


def test_python_roots(tmp_path):
    check_rule(
        tmp_path,
        """
        --- valhalla.toml
        [[rule]]
        id = "hot"
        kind = "reach"
        roots = ["app.step"]
        forbid = ["time.time", "app.save"]
        --- app.py
        import time
        def save(): ...
        def stamp():
            return time.time()  # violated
        def step():
            stamp()
            save()  # violated
        """,
    )
