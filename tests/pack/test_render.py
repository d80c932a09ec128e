import json

import pytest
from git_checkout import commit, write
from msgspec.structs import replace
from small_pack import CHAIN, FILES, small_audit

from valhalla_audit.pack.chain_file import read_chains, write_chains
from valhalla_audit.pack.render import render
from valhalla_audit.pack.tables import read_table


def rendered(source):
    return render(small_audit(source))


def test_every_cited_place_gets_one_anchor(tmp_path):
    rows = read_table(rendered(tmp_path / "s")["evidence/anchors.csv"])
    assert [(row["path"], row["line"], row["excerpt"][:12]) for row in rows] == [
        ("api.py", "1", "def run():"),
        ("api.py", "2", "step()"),
        ("api.py", "3", "def step():"),
        ("core.cc", "1", "void Grow() "),
        ("core.cc", "2", "++size;"),
        ("core.cc", "4", "PYBIND11_MOD"),
    ]


def test_the_files_depend_on_neither_the_folder_nor_the_line_ends(tmp_path):
    windows = write(tmp_path / "别处 [1]", {path: text.replace("\n", "\r\n") for path, text in FILES.items()})
    assert rendered(tmp_path / "s") == rendered(windows)


def test_a_row_does_not_claim_a_commit_that_its_file_differs_from(tmp_path):
    head = commit(tmp_path, FILES)
    assert read_table(rendered(tmp_path)["evidence/api_mapping.csv"])[0]["commit"] == head
    write(tmp_path, {"core.cc": FILES["core.cc"] + "// edited\n"})
    files = rendered(tmp_path)
    assert read_table(files["evidence/api_mapping.csv"])[0]["commit"] == f"{head}-dirty"
    assert f"differs from commit `{head}` in 1 file" in files["README.md"].decode()


def test_several_chains_share_a_file_but_no_id():
    data = write_chains([CHAIN, replace(CHAIN, entry="again", truncated=True)])
    graph = json.loads(data)
    assert [node["id"] for node in graph["nodes"]] == ["n0", "n1", "n2", "n3"]
    assert [(edge["from"], edge["to"]) for edge in graph["edges"]] == [("n0", "n1"), ("n2", "n3")]
    assert (graph["stops"], graph["truncated"]) == ([], True)
    first, second = read_chains(data)
    assert first == CHAIN
    assert (second.entry, second.nodes[0].id, len(second.edges), second.truncated) == ("again", "n2", 1, True)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'"to":"n1"', b'"to":"n3"', "joins two chains"),
        (b'"to":"n1"', b'"to":"n9"', "no node n9"),
        (b'"id":"n3"', b'"id":"n1"', "listed twice"),
        (b'"node":"n2"', b'"node":"n9"', "has no node"),
    ],
)
def test_a_graph_that_is_not_its_chains_is_refused(old, new, complaint):
    with pytest.raises(ValueError, match=complaint):
        read_chains(write_chains([CHAIN, CHAIN]).replace(old, new))
