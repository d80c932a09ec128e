import pytest
from git_checkout import commit, write
from shelf_project import audit, edit

from valhalla_audit.gate.decision import decide
from valhalla_audit.gate.register import parse_register
from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.tables import read_table

REGISTER = "evidence/api_mapping.csv"
CLEAN = "python_name,kind,审核人\nlib.grow,function,王\nlib.shrink,function,\n"


def bind_another(work):
    edit(work / "csrc/glue.cc", '  m.def("shrink"', '  m.def("extend", &shelf::Grow);\n  m.def("shrink"')


def test_without_a_register_at_the_base_none_is_asked_for(work):
    bind_another(work)
    assert decide(work, "HEAD").passed


def test_an_unregistered_binding_blocks_until_the_update(registered):
    bind_another(registered)
    (block,) = decide(registered, "HEAD").blocks
    assert (block.rule, block.path, block.line) == ("gate.unregistered-binding", "csrc/glue.cc", 6)
    assert "--base HEAD --update" in block.fix
    assert decide(registered, "HEAD", update=True).passed
    assert decide(registered, "HEAD").passed


def test_deleting_the_register_blocks(registered):
    (registered / REGISTER).unlink()
    assert [block.path for block in decide(registered, "HEAD").blocks] == [REGISTER]


def test_the_register_cannot_be_moved_away_by_the_change(registered):
    bind_another(registered)
    write(registered, {"valhalla.toml": '[gate]\nregister = "elsewhere.csv"\n'})
    assert not decide(registered, "HEAD").passed


def test_a_committed_packs_table_serves_as_the_register(work):
    write(work, {"valhalla.toml": f'[gate]\nregister = "audit/{REGISTER}"\n'})
    audit(work, work / "audit")
    commit(work)
    assert decide(work, "HEAD").passed
    bind_another(work)
    assert not decide(work, "HEAD").passed


def test_an_update_keeps_peoples_columns_and_tells_of_a_dropped_remark(work):
    write(work, {REGISTER: "Python name;Reviewer\r\nshelf._native.grow;=Wu\r\nshelf._native.gone;Li\r\n"})
    notes = decide(work, "HEAD", update=True).notes
    rows = read_table((work / REGISTER).read_bytes())
    assert [(row["python_name"], row["Reviewer"]) for row in rows] == [
        ("shelf._native.grow", "=Wu"),
        ("shelf._native.shrink", ""),
    ]
    assert "dropped a row of shelf._native.gone, with the remarks: Li" in notes
    before = (work / REGISTER).read_bytes()
    commit(work)
    decide(work, "HEAD", update=True)
    assert (work / REGISTER).read_bytes() == before


@pytest.mark.parametrize("link", ["evidence", REGISTER])
def test_an_update_writes_through_no_link(work, tmp_path, link):
    write(tmp_path / "outside", {REGISTER: "python_name\n"})
    (work / link).parent.mkdir(exist_ok=True)
    (work / link).symlink_to(tmp_path / "outside" / link)
    with pytest.raises(InputError, match="behind a link"):
        decide(work, "HEAD", update=True)
    assert (tmp_path / "outside" / REGISTER).read_text() == "python_name\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("gbk"),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        ("Bindings, reviewed\n\n" + CLEAN + ",,\n").encode(),
        CLEAN.replace("python_name,kind", '"Python Name", KIND').replace("\n", ",,\n").encode(),
        CLEAN.replace(",", " , ").replace("\n", "\r").encode(),
    ],
)
def test_a_register_reads_the_same_as_a_spreadsheet_saves_it(saved):
    register = parse_register(saved, REGISTER)
    assert (register.added_columns, register.remarks) == (["审核人"], {"lib.grow": [["王"]], "lib.shrink": [[""]]})


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"name,kind\nlib.grow,function\n", "has no column 'python_name'"),
        (b"PK\x03\x04\0\0", "has no column 'python_name'"),
        (b'python_name,note\nlib.grow,"open\nlib.shrink,\n', "unexpected end of data"),
    ],
)
def test_a_register_that_cannot_be_read_names_the_cause(saved, cause):
    with pytest.raises(InputError, match=cause):
        parse_register(saved, REGISTER)
