"""From the bytes that an editor saved to the one form that is parsed and quoted."""

import codecs
import hashlib
import re

# The UTF-32 LE mark begins with the UTF-16 LE one, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SAMPLE = 8000  # as much as git looks at to tell text from binary
_ASCII = bytes(range(128))
# One or two accented letters within a word of ASCII ones. Chinese comes in longer runs, apart from such words.
_ACCENTS = re.compile(
    rb"(?<=[A-Za-z])[\xc0-\xff]{1,2}(?![\x80-\xff\\])|(?<![\x80-\xff])[\xc0-\xff](?=[A-Za-z])(?![A-Za-z][\x80-\xff]{2})"
)
_LINE_END = re.compile(rb"\r+\n")
_NEVER_TYPED = re.compile(rb"[\x01-\x07\x0e-\x19\x1c-\x1f]")


def digest_of(raw: bytes) -> str:
    """The SHA-256 of a file, with CRLF read as LF."""
    return hashlib.sha256(with_lf(raw)).hexdigest()


def with_lf(raw: bytes) -> bytes:
    return raw.replace(b"\r\n", b"\n") if b"\r" in raw else raw  # one byte is found many times faster than two


def to_text(raw: bytes) -> bytes:
    """Valid UTF-8 with LF line ends and no byte order mark, from UTF-8, UTF-16, UTF-32, GBK or Latin-1."""
    encoding = _wide_or_marked(raw) or _narrow(raw)
    text = raw if encoding is None else raw.decode(encoding, "replace").encode()
    while text.startswith(codecs.BOM_UTF8):  # a tool that does not know the mark saves a second one before it
        text = text.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        text = _LINE_END.sub(b"\n", text)
        # A stray CR among LFs ends no line: git and editors would number the lines after it differently.
        if text.count(b"\r") > text.count(b"\n"):
            text = text.replace(b"\r", b"\n")
    return text


def is_binary(raw: bytes) -> bool:
    """Whether the bytes are text in no encoding that is read. A stray NUL is not enough: compilers pass over it."""
    sample = raw[:_SAMPLE]
    if b"\0" not in sample:
        return False
    text = to_text(sample)
    nuls = text.count(0)
    return nuls > 0 and (nuls * 4 > len(text) or _NEVER_TYPED.search(text) is not None)


def _wide_or_marked(raw: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    sample = raw[:_SAMPLE]
    if b"\0" in sample[:16]:  # code starts with some ASCII; text that only ends in zeros is not UTF-16
        even, odd = sample[0::2].count(0), sample[1::2].count(0)
        if max(even, odd) > len(sample) // 4 > 4 * min(even, odd):
            return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _narrow(raw: bytes) -> str | None:
    """The likeliest encoding with one byte for each ASCII character; None when the bytes are already UTF-8."""
    if raw.isascii():
        return None
    damaged = len(raw) - len(raw.decode("utf-8", "ignore").encode())
    if not damaged:
        return None
    high = len(raw.translate(None, _ASCII))
    if damaged * 5 <= high:
        return "utf-8"
    accents = sum(map(len, _ACCENTS.findall(raw)))
    not_chinese = raw.decode("gb18030", "replace").count("\ufffd")
    return "cp1252" if (accents + not_chinese) * 2 > high else "gb18030"
