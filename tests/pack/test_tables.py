import csv
import io
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from valhalla_audit.model.anchors import Step
from valhalla_audit.pack.tables import CELL_LIMIT, read_list, read_table, struct_table, write_table

AWKWARD = st.text(st.sampled_from("'=+-@\t\r\n \",;a中\0\x0c"), max_size=8)


def as_a_spreadsheet_sees(data):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


@settings(derandomize=True, max_examples=300, database=None)
@given(AWKWARD, AWKWARD)
def test_any_cell_reads_back_and_none_starts_a_formula(left, right):
    data = write_table(("a", "b"), [(left, right)])
    assert read_table(data) == [{"a": left, "b": right}]
    assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r")) for cell in as_a_spreadsheet_sees(data)[1])


def test_a_table_has_a_bom_and_leaves_numbers_alone():
    assert write_table(("n", "line"), [(-3, 0)]) == "\ufeffn,line\r\n-3,\r\n".encode()


@pytest.mark.parametrize("letter", ["x", "中", "😀"])
def test_a_long_cell_is_cut_to_what_a_spreadsheet_holds(letter):
    (row,) = read_table(write_table(("a",), [(letter * 200_000,)]))
    assert row["a"].endswith(f"{letter}…")
    assert CELL_LIMIT - 2 <= len(row["a"].encode("utf-16-le")) // 2 <= CELL_LIMIT


def test_a_struct_gives_one_column_a_field():
    (row,) = read_table(struct_table(Step, [Step("a.cc", 3, "why")], without=["note"]))
    assert row == {"path": "a.cc", "line": "3"}


@pytest.mark.parametrize("data", [b"", b"a,b\n1\n", b'a\n"open', b"a\n\xff"])
def test_a_damaged_table_is_a_value_error(data):
    with pytest.raises(ValueError):
        read_table(data)


def test_the_bytes_are_those_of_the_standard_writer():
    chance = random.Random(2)
    texts = ["".join(chance.choices("ab ,\"\r\n'é", k=chance.randrange(4))) for _ in range(200)]
    values = [text for text in texts if not re.match(r"'*\s*\r", text)] + [None, 0, 7, 1.5]
    for width in (1, 3):
        columns, rows = ["a", "b,", "c"][:width], [chance.choices(values, k=width) for _ in range(300)]
        csv.writer(stream := io.StringIO()).writerows([columns, *rows])
        assert write_table(columns, rows) == stream.getvalue().encode("utf-8-sig")


@pytest.mark.parametrize("name", ["plain", "𝛼" * 7, "x" * 40_000], ids=["ascii", "wide", "one too long"])
def test_a_cut_list_keeps_whole_names_and_counts_the_rest(name):
    count = 200_000 // len(name)
    (row,) = read_table(write_table(["names"], [[(name,) * count]]))
    kept, left_out = read_list(row["names"])
    assert set(kept) <= {name}
    assert left_out == count - len(kept) > 0
    assert len(row["names"].encode("utf-16-le")) <= 2 * 32_000


def test_a_list_is_no_formula_and_a_space_splits_no_name():
    assert write_table(["names"], [[("=1", "a b", "c\td")]]).decode().endswith("'=1 a␣b c␣d\r\n")
