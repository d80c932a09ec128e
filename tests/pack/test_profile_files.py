import contextlib
import gzip
import json
import math
import random

import pytest

from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.heat import reader
from valhalla_audit.pack.heat.reader import parse_profile, read_profile
from valhalla_audit.pack.heat.timings import ProfileError

SUMMARY = """\
Op Name,OP Type,Task Type,Task Duration(us),Input Shapes
网络/MatMul-op1,MatMul,AI_CORE,1000.5,"8,16"
网络/MatMul-op2,MatMul,AI_CORE,499.5,N/A
网络/Cast-op3,Cast,AI_CORE,N/A,N/A
"""


def times(content, name="profile"):
    profile = parse_profile(content.encode() if isinstance(content, str) else content, name)
    return [(timing.name, timing.calls, round(timing.total, 3)) for timing in profile.timings]


def span(name, start, length, **fields):
    return {"ph": "X", "name": name, "ts": start, "dur": length, "pid": 1, "tid": 1, **fields}


@pytest.mark.parametrize(
    "table",
    [
        SUMMARY,
        "Name,Type,Accelerator Core,Duration(us)\na,MatMul,AI_CORE,1000\t\nb,MatMul,AI_CORE,500\t\n",
        "full_op_name,task_duration,execution_frequency,task_type\nDefault/MatMul-op1,0.75,2,AI_CORE\n",
        "op_type,total_time,execution_frequency,percent\nMatMul,1.5,2,1\n",
        "op_type,type_occurrences,execution_frequency(per-step),total_compute_time,avg_time(ms)\nMatMul,2,1,1.5,0.75\n",
        "op_side,op_type,op_name,op_occurrences,op_total_time(ms),op_avg_time(ms)\nHost,MatMul,m,2,1.5,0.75\n",
        "op_side,op_type,op_name,op_occurrences,op_total_time(us),op_avg_time(us)\nDevice,MatMul,m,2,1.5e+03,750\n",
    ],
)
def test_every_layout_gives_the_same_microseconds(table):
    assert times(table) == [("MatMul", 2, 1500)]


@pytest.mark.parametrize(
    "saved",
    [
        SUMMARY.replace("\n", "\r\n").encode("utf-8-sig"),
        SUMMARY.encode("gbk"),
        SUMMARY.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + SUMMARY.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
        SUMMARY.replace("1000.5", '"1,000.5"'),
        "Profile of Monday,,\n\n" + SUMMARY + ",,,\nTotal,,,1500,\n",
        SUMMARY.replace("OP Type,Task Type,Task Duration(us)", " op type ,TASK TYPE,task duration (US)"),
        gzip.compress(SUMMARY.encode()),
    ],
)
def test_a_table_saved_again_reads_the_same(saved):
    assert times(saved) == [("MatMul", 2, 1500)]


def test_a_shape_does_not_decide_the_decimal_mark():
    assert times('Type,Duration(us),Input Shapes\nCast,12.125,"8,4"\n') == [("Cast", 1, 12.125)]


def test_rows_without_a_time_are_counted():
    assert parse_profile(SUMMARY.encode(), "p").reading.endswith("1 row without a time left out")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Type;Duration(us)\nCast;1.234\n", "'1.234' on line 2 may have decimals or thousands"),
        ("Type;Duration(us);Count\nCast;5;1.200\n", "'1.200' on line 2 may have decimals or thousands"),
        ('Type,Duration(us)\nAdd,1\n"Cast,2\nMul,3\n', "a quote before line 4 is never closed"),
        ("Type,Duration\nCast,1\n", "the column 'Duration' needs a unit"),
        ("Type,Duration(us)\nCast,1,5\n", "line 2 has 3 cells under 2 columns"),
        ("Type,Duration(us)\nCast,-1\n", "'-1' on line 2"),
        ("Type,Duration(us)\nCast,1e999\n", "'1e999' on line 2"),
        ("Type,Duration(us)\n", "no measured time"),
        ("a,b\n1,2\n", "neither a Chrome trace nor a CSV"),
        ('{"traceEvents": [{"ph": "X"', "not a whole Chrome trace"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        (b"\x1f\x8b\x08", "gzip stream is damaged"),
    ],
)
def test_what_cannot_be_read_names_its_cause(content, cause):
    with pytest.raises(ProfileError, match=cause):
        times(content)


def test_a_folder_or_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 1000)
    (tmp_path / "big.gz").write_bytes(gzip.compress(b" " * 5000))
    with pytest.raises(InputError, match="larger than"):
        read_profile(tmp_path / "big.gz")
    with pytest.raises(InputError, match="cannot read the profile"):
        read_profile(tmp_path)


def test_nested_spans_are_not_counted_twice():
    events = [span("outer", 0, 100), span("outer", 10, 50), span("inner", 20, 30), span("inner", 0, 7, tid=2)]
    profile = parse_profile(json.dumps(events).encode(), "trace.json")
    assert [(each.name, each.calls, each.total, each.own) for each in profile.timings] == [
        ("outer", 2, 100, 70),
        ("inner", 2, 37, 37),
    ]


def test_a_trace_may_have_text_for_numbers_pairs_of_events_and_other_categories():
    events = [
        span("Default/Cast-op0", "1798175316541447.281", "12.500", cat=""),
        {"ph": "B", "name": "add", "ts": 1, "pid": "p", "tid": "t", "cat": "cpu_op"},
        {"ph": "E", "ts": 4, "pid": "p", "tid": "t"},
        span("launch", 0, 99, cat="cuda_runtime"),
        {"ph": "i", "name": "[memory]", "ts": 1},
    ]
    assert times(json.dumps({"displayTimeUnit": "ms", "traceEvents": events})) == [("Cast", 1, 12.5), ("add", 1, 3)]


@pytest.mark.parametrize("sample", [SUMMARY, json.dumps([span("a", 0, 9), span("b", 1, 2, args={"name": "x"})])])
def test_a_damaged_file_is_read_or_refused(sample):
    chance = random.Random(0)
    pieces = [
        b"",
        b'"',
        b",",
        b";",
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"e9",
        b"-",
        b"(",
        b"{",
        b"9" * 400,
        b"\\ud800",
        b"M",
    ]
    for _ in range(1500):
        data = bytearray(sample.encode())
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(4)] = chance.choice(pieces)
        with contextlib.suppress(ProfileError):
            assert all(0 <= total < math.inf for *_, total in times(bytes(data)))
