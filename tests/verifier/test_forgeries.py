"""One test for each way of being wrong."""

import contextlib
import json
import os
import random

import pytest
from git_checkout import commit, write
from msgspec.structs import replace
from shelf_project import audit, edit, problems, reseal, statuses

from valhalla_audit.model.errors import InputError, ValhallaError
from valhalla_audit.pack.observations import Observation, add_observations
from valhalla_audit.pack.reader import read_pack
from valhalla_audit.templates.plan import Request
from valhalla_audit.verifier import verify

ONLY_RERUN_FAILS = ["passed", "passed", "passed", "failed"]


def said(outcome, level, words):
    assert outcome.exit_code == 1
    return any(words in problem for problem in problems(outcome, level))


def forged(source, forge):
    audit(source, source.parent / "forged", forge=forge)
    return verify(source.parent / "forged", source)


def with_chain(result, **fields):
    return replace(result, chains=[replace(result.chains[0], **fields)])


def test_changed_file_fails(pack):
    edit(pack / "README.md", "Evidence", "Evidense")
    assert problems(verify(pack), "integrity") == ["README.md:0: was changed"]


def test_missing_file_fails(pack):
    (pack / "evidence/call_chain.json").unlink()
    outcome = verify(pack)
    assert problems(outcome, "integrity") == ["evidence/call_chain.json:0: is missing"]
    assert said(outcome, "witnesses", "cannot be read: it is missing")


def test_added_file_fails(pack):
    write(pack, {"evidence/approved.txt": "yes"})
    assert said(verify(pack), "integrity", "evidence/approved.txt:0: was added")


def test_converted_line_ends_fail_with_their_cause(pack):
    (pack / "README.md").write_bytes((pack / "README.md").read_bytes().replace(b"\n", b"\r\n"))
    assert said(verify(pack), "integrity", "converted to CRLF")


def test_edited_observation_fails_even_after_another_is_added(pack):
    add_observations(pack, [Observation("Run", "", {"run.txt": b"leak"})])
    edit(pack / "observations/run.txt", "leak", "fine")
    add_observations(pack, [Observation("Other", "", {"other.txt": b""})])
    assert problems(verify(pack), "integrity") == ["observations/run.txt:0: was changed"]


def test_file_slipped_in_as_an_observation_fails(pack):
    write(pack, {"observations/run.sh": "true"})
    assert said(verify(pack), "integrity", "observations/manifest.json:0: is missing")


def test_observations_of_another_pack_are_called_so(pack, source, tmp_path):
    audit(source, tmp_path / "other", embed_sources=True, observations=[Observation("Run", "", {"run.txt": b""})])
    (tmp_path / "other/observations").rename(pack / "observations")
    assert "recorded for another pack" in verify(pack).notes[0]


def test_manifest_path_that_leaves_the_pack_is_refused(pack):
    edit(pack / "manifest.json", '"README.md"', '"../source/valhalla.toml"')
    with pytest.raises(InputError, match="could lead out of the pack"):
        verify(pack)


def test_shell_text_in_the_manifests_versions_is_refused(pack):
    reseal(pack, version="1\nRUN true")
    with pytest.raises(InputError, match=r"manifest\.json is damaged"):
        verify(pack)


@pytest.mark.parametrize("path", ["scripts/verify_memory.sh", "docker/Dockerfile", "scripts/extra.sh"])
def test_planted_script_with_rewritten_manifest_fails_without_source(pack, path):
    write(pack, {path: "touch ran\n"})
    reseal(pack)
    assert problems(verify(pack), "integrity") == [f"{path}:0: is not what Valhalla generates; do not run it"]


def test_planted_script_under_another_analysers_name_is_not_vouched_for(pack, source):
    write(pack, {"scripts/verify_memory.sh": "touch ran\n"})
    reseal(pack, analyser="0" * 64)
    assert any("read before running: scripts/verify_memory.sh" in note for note in verify(pack).notes)
    assert verify(pack, source).exit_code == 3


def test_dropped_edge_fails_as_a_broken_chain(source):
    outcome = forged(source, lambda result: with_chain(result, edges=result.chains[0].edges[1:]))
    assert said(outcome, "witnesses", "is not connected to the entry")


def test_redirected_edge_with_rewritten_manifest_fails_on_its_own_excerpt(pack):
    edit(pack / "evidence/call_chain.json", '"from":"n2","to":"n3"', '"from":"n0","to":"n3"')
    reseal(pack)
    assert problems(verify(pack), "witnesses") == [
        "evidence/call_chain.json:0: edge n0 -> n3 at csrc/store.cc:11, "
        "from shelf.api.stock to shelf::Reserve: the line is not in the caller"
    ]


def test_invented_edge_that_the_pack_admits_is_counted_apart_and_fails_the_rerun(source):
    def invent(result):
        edges = result.chains[0].edges
        return with_chain(result, edges=[*edges, replace(edges[0], target=edges[-1].target)])

    outcome = forged(source, invent)
    assert statuses(outcome) == ONLY_RERUN_FAILS
    assert outcome.levels[1].summary == (
        "the excerpts support 6 of 7 edges in 1 chain and the paths of 2 APIs; unwitnessed.csv admits 1 edge"
    )


def test_dropped_anchor_with_rewritten_manifest_fails(pack):
    rows = (pack / "evidence/anchors.csv").read_bytes().splitlines(keepends=True)
    (pack / "evidence/anchors.csv").write_bytes(b"".join(row for row in rows if b"shelf::Shrink" not in row))
    reseal(pack)
    assert said(verify(pack), "witnesses", "api_mapping.csv:3: cites csrc/glue.cc:6, which has no anchor")


def test_forged_excerpt_with_rewritten_manifest_fails(pack, source):
    edit(pack / "evidence/anchors.csv", "return Reserve(count);", "return Reserve(0);")
    reseal(pack)
    assert verify(pack).ok
    assert said(
        verify(pack, source), "anchors", "csrc/store.cc:11 reads `return Reserve(count);`, not `return Reserve(0)"
    )


def test_anchor_outside_the_source_is_not_read(pack, source):
    write(source.parent, {"secret.txt": "hunter2"})
    edit(pack / "evidence/anchors.csv", "shelf/api.py,4", "../secret.txt,1")
    reseal(pack)
    outcome = verify(pack, source)
    assert said(outcome, "anchors", "cannot read ../secret.txt")
    assert "hunter2" not in repr(outcome)


def test_dropped_binding_with_rewritten_manifest_fails(source):
    outcome = forged(source, lambda result: replace(result, bindings=result.bindings[:1]))
    assert statuses(outcome) == ONLY_RERUN_FAILS
    assert said(outcome, "rerun", "evidence/api_mapping.csv:3: dropped: shelf._native.shrink")


def test_added_binding_with_rewritten_manifest_fails(source):
    def add(result):
        return replace(result, bindings=[*result.bindings, replace(result.bindings[0], python_name="shelf.wish")])

    assert said(forged(source, add), "rerun", "evidence/api_mapping.csv:4: added: shelf.wish")


def test_changed_binding_with_rewritten_manifest_fails(pack, source):
    edit(pack / "evidence/api_mapping.csv", "shelf::Grow", "shelf::Safe")
    reseal(pack)
    outcome = verify(pack, source)
    assert statuses(outcome) == ONLY_RERUN_FAILS
    assert problems(outcome, "rerun") == [
        "evidence/api_mapping.csv:2: changed: shelf._native.grow csrc/glue.cc:5: "
        "native_symbol is `shelf::Safe` where a fresh audit has `shelf::Grow`"
    ]


def test_reordered_rows_with_rewritten_manifest_fail(source):
    outcome = forged(source, lambda result: replace(result, bindings=result.bindings[::-1]))
    assert said(outcome, "rerun", "api_mapping.csv:0: changed: the same rows, in another order")


def test_dropped_finding_with_rewritten_manifest_fails(source):
    commit(source, {"csrc/uncited.cc": "int idle;  // valhalla: waive any-rule -- no longer needed\n"})
    outcome = forged(source, lambda result: replace(result, findings=[]))
    assert statuses(outcome) == ONLY_RERUN_FAILS
    assert said(outcome, "rerun", "evidence/findings.json:1: dropped:")


def test_shortened_chain_with_rewritten_manifest_fails(source):
    outcome = forged(source, lambda r: with_chain(r, nodes=r.chains[0].nodes[:-1], edges=r.chains[0].edges[:-1]))
    assert statuses(outcome) == ONLY_RERUN_FAILS
    assert said(outcome, "rerun", "dropped: nodes n3 shelf::Reserve")


def test_any_derived_file_changed_with_rewritten_manifest_fails(pack, source):
    derived = [path for path in read_pack(pack) if path != "manifest.json"]
    for path in derived:
        write(pack, {path: (pack / path).read_bytes() + b"\n"})
    reseal(pack)
    assert {problem.partition(":")[0] for problem in problems(verify(pack, source), "rerun")} == set(derived)
    assert {"report.html", "evidence/call_chain.dot", "scripts/verify_memory.sh"} < set(derived)


def test_added_and_dropped_files_with_rewritten_manifest_fail(pack, source):
    (pack / "evidence/provenance.md").rename(pack / "evidence/approved.md")
    reseal(pack)
    assert problems(verify(pack, source), "rerun") == [
        "evidence/approved.md:0: added: a fresh audit gives no such file",
        "evidence/provenance.md:0: dropped: a fresh audit gives this file",
    ]


def test_forged_commit_fails(source):
    outcome = forged(source, lambda result: replace(result, revision=replace(result.revision, commit="1" * 40)))
    assert said(outcome, "anchors", "names commit 111111111111, and the source stands on")


def test_edited_source_passed_off_as_the_commit_fails(source):
    edit(source / "csrc/uncited.cc", "Nothing", "Little")
    outcome = forged(source, lambda result: replace(result, revision=replace(result.revision, differing=())))
    assert said(outcome, "rerun", "csrc/uncited.cc differs from the commit in the source only")


def test_one_changed_byte_of_source_fails_though_its_size_and_time_stay(pack, source):
    before = (source / "csrc/uncited.cc").stat()
    edit(source / "csrc/uncited.cc", "yet.", "yet!")
    os.utime(source / "csrc/uncited.cc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert said(verify(pack, source), "rerun", "changed: csrc/uncited.cc: digest is")


@pytest.mark.parametrize(
    ("options", "template", "hidden"),
    [
        ({"exclude": ("csrc/uncited.cc",)}, "", 'adds to exclude: "csrc/uncited.cc"'),
        ({"undefines": ("SHELF_DEBUG",)}, "", "has -U SHELF_DEBUG"),
        ({"defines": ("NDEBUG=1",)}, "", "has -D NDEBUG=1"),
        ({"include": ("!tests/",)}, "", 'adds to include: "!tests/"'),
        ({}, '[[macro]]\nnames = ["malloc"]\nmeans = "mask"', 'adds to macro: {"names": ["malloc"], "means": "mask"}'),
        ({}, 'fold = ["shelf::*"]', 'adds to fold: "shelf::*"'),
    ],
)
def test_narrowed_plan_is_listed_and_needs_accepting(source, tmp_path, options, template, hidden):
    write(tmp_path, {"own.toml": template})
    audit(source, tmp_path / "pack", Request(templates=(str(tmp_path / "own.toml"),), **options))
    (tmp_path / "own.toml").unlink()
    outcome = verify(tmp_path / "pack", source)
    assert (outcome.exit_code, problems(outcome, "rerun")) == (3, [f"manifest.json:0: the plan {hidden}"])
    accepted = verify(tmp_path / "pack", source, accept_plan=True)
    assert accepted.exit_code == 0
    assert hidden in accepted.notes[-1]


def test_plan_that_drops_the_projects_own_entry_needs_accepting(source, tmp_path):
    commit(source, {"valhalla.toml": 'entries = ["shelf.api.stock", "shelf.api.clear"]\n'})
    audit(
        source,
        tmp_path / "pack",
        plan=lambda plan: replace(plan, settings=replace(plan.settings, entries=("shelf.api.stock",))),
    )
    outcome = verify(tmp_path / "pack", source)
    assert (outcome.exit_code, problems(outcome, "rerun")) == (
        3,
        ['manifest.json:0: the plan drops from entries: "shelf.api.clear"'],
    )


def test_narrowed_plan_left_out_of_the_manifest_fails(pack, source, tmp_path):
    audit(source, tmp_path / "narrow", Request(exclude=("csrc/uncited.cc",)))
    reseal(tmp_path / "narrow", plan=json.loads((pack / "manifest.json").read_bytes())["plan"])
    assert said(verify(tmp_path / "narrow", source, accept_plan=True), "rerun", "changed: csrc/uncited.cc: status is")


def test_links_that_lead_elsewhere_are_pointed_out(source, tmp_path):
    audit(source, tmp_path / "pack", plan=lambda plan: replace(plan, link_base="https://example.invalid/a/b"))
    assert "links lead to https://example.invalid/a/b" in verify(tmp_path / "pack", source).notes[0]


def exit_code(pack, source=None):
    try:
        return verify(pack, source).exit_code
    except ValhallaError as error:
        return error.exit_code


@contextlib.contextmanager
def holding(file, data):
    before = file.read_bytes()
    file.write_bytes(data)
    yield
    file.write_bytes(before)


def test_any_one_byte_change_is_caught(source, tmp_path):
    pack = tmp_path / "pack"
    audit(source, pack, embed_sources=True, observations=[Observation("Run", "seen", {"run.txt": b"main"})])
    files = {path: data for path, data in read_pack(pack).items() if data}
    chance = random.Random(6)
    for path in [*files, *["manifest.json", "observations/manifest.json"] * 60]:
        data = files[path]
        at = chance.randrange(len(data))
        changed = data[:at] + bytes([data[at] ^ (1 << chance.randrange(8))]) + data[at + 1 :]
        with holding(pack / path, changed):
            assert exit_code(pack) or exit_code(pack, source), (path, at)


@pytest.mark.parametrize("path", ["manifest.json", "observations/manifest.json"])
def test_a_space_that_becomes_a_tab_in_a_manifest_is_caught(source, tmp_path, path):
    audit(source, tmp_path / "pack", observations=[Observation("Run", "seen", {"run.txt": b"main"})])
    edit(tmp_path / "pack" / path, " ", "\t")
    assert said(verify(tmp_path / "pack"), "integrity", f"{path}:0: was changed: its spacing")


def mutated(value, chance):
    """A JSON value with one part dropped, or replaced by something of another shape."""
    if isinstance(value, dict | list) and value and chance.random() < 0.8:
        value = value.copy()
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if chance.random() < 0.15:
            del value[key]
        else:
            value[key] = mutated(value[key], chance)
        return value
    return chance.choice([None, True, -1, 0, 2**70, 1.5, "", "../x", "\0", "\ud800", "(", [], [[]], {}, {"": {}}])


@pytest.mark.parametrize("path", ["manifest.json", "evidence/call_chain.json", "evidence/findings.json"])
def test_fuzzed_documents_end_in_a_verdict_or_one_sentence(pack, source, path):
    chance = random.Random(9)
    document = json.loads((pack / path).read_bytes())
    for attempt in range(60):
        if (changed := mutated(document, chance)) != document:
            with holding(pack / path, json.dumps(changed).encode()):
                assert exit_code(pack, None if attempt % 6 else source) in (1, 2, 3), changed


def test_a_document_nested_without_end_is_damage(pack, source):
    write(pack, {"evidence/findings.json": "[" * 200_000})
    assert said(verify(pack, source), "witnesses", "evidence/findings.json:0: cannot be read")
    edit(pack / "manifest.json", '"plan": {', '"plan": {"x": ' + "[" * 200_000)
    assert exit_code(pack) == 2


def test_the_wrong_folder_is_named_as_the_likely_cause(pack, tmp_path):
    write(tmp_path / "other", {"unrelated.c": "int x;\n"})
    outcome = verify(pack, tmp_path / "other")
    assert outcome.exit_code == 1
    assert any("is it the folder that was audited?" in note for note in outcome.notes)
