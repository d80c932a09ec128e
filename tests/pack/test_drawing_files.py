from msgspec.structs import replace
from sketch import context_of, sketch

from valhalla_audit.pack.views import drawings


def test_each_entry_gets_a_file_that_any_system_can_hold(tmp_path):
    entries = ["nn.Conv2d", "nn.Conv2D", "ns::A::operator<", "../../x.py:3", "con", "卷积"]
    context = context_of(tmp_path, chains=[replace(sketch("a > b"), entry=entry) for entry in entries])
    assert [path.removeprefix("evidence/") for path, _ in drawings.files(context)] == [
        "call_chain.dot",
        "chains/nn.Conv2d.dot",
        "chains/nn.Conv2D-2.dot",
        "chains/ns.A.operator_.dot",
        "chains/_.._x.py_3.dot",
        "chains/_con.dot",
        "chains/_.dot",
    ]
