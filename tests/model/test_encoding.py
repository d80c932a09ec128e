import pytest

from valhalla_audit.model.encoding import digest_of, is_binary, to_text

CHINESE = "// 分配设备内存\nint f();\n"
FRENCH = '// Müller, Größe, déjà vu à côté ©\nconst char *s = "café";\n'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CHINESE, name) for name in ("utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        (FRENCH, "latin-1"),
        ("// Müller\nint f();\n", "latin-1"),
        ("// Über\nint f();\n", "latin-1"),
        ("// “quoted” – dash\nint f();\n", "cp1252"),
        ("// 获取tensor的shape\nint f();\n", "gbk"),
    ],
)
def test_every_way_of_saving_gives_the_same_text(text, encoding, line_end):
    raw = text.replace("\n", line_end).encode(encoding)
    assert to_text(raw) == text.encode()
    assert not is_binary(raw)


@pytest.mark.parametrize("lead", [b"\x81", b"\xd5"])
def test_gbk_trail_byte_is_not_a_backslash(lead):
    assert b"\\" not in to_text(b"// " + lead + b"\\\nint f();\n")


def test_one_damaged_byte_leaves_the_rest_of_utf8_alone():
    assert to_text(CHINESE.encode() + b"// \xff\n") == (CHINESE + "// \ufffd\n").encode()


def test_stray_carriage_return_and_form_feed_end_no_line():
    assert to_text(b"a\rb\n\x0c\nc\n").count(b"\n") == 3


def test_digest_reads_crlf_as_lf():
    assert digest_of(b"a\r\nb\r\n") == digest_of(b"a\nb\n") != digest_of(b"a\nb")


def test_object_code_is_binary():
    assert is_binary(b"\x7fELF\x02\x01\x01" + bytes(57))
