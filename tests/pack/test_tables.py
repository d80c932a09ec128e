import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from valhalla_audit.model.anchors import Step
from valhalla_audit.pack.tables import CELL_LIMIT, read_table, struct_table, write_table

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
