import pytest

from valhalla_audit.facts.schema_files import extract, parse_signature

TEXT = b"""# a comment
- func: add(Tensor self) -> Tensor
  dispatch:
    CPU, CUDA: add_out

- func: >
    long(Tensor self)
    -> Tensor
"""


def test_each_field_keeps_its_lines():
    (first, second), gaps = extract(TEXT)
    (row,) = first.get("dispatch").fields
    assert (row.name, row.value, row.line) == ("CPU, CUDA", "add_out", 4)
    assert [(entry.line, entry.end_line) for entry in (first, second)] == [(2, 4), (6, 8)]
    assert gaps == []


@pytest.mark.parametrize("damage", [b"- func: [open\n- next: 1\n", b"- " + b"[" * 5000, b"- \x01"])
def test_damage_is_a_gap(damage):
    assert len(extract(TEXT + damage)[1]) == 1


def test_aliases_are_not_expanded():
    levels = "".join(f"- &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(60))
    entries, _ = extract(f"- &a0 [x]\n{levels}".encode())
    assert [field.fields for field in entries[-1].fields] == [(), (), ()]


def test_a_signature_tells_defaults_and_outputs():
    signature = parse_signature("pool.out(Tensor(a!) self, int[2] size=[1, 1], *, Tensor(b!) out) -> Tensor(b!)")
    assert (signature.name, signature.overload, signature.result) == ("pool", "out", "Tensor")
    assert [(each.name, each.type, each.optional, each.is_output) for each in signature.parameters] == [
        ("self", "Tensor", False, False),
        ("size", "int[2]", True, False),
        ("out", "Tensor", False, True),
    ]
