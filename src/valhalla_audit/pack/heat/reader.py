"""Opens a profiler's file and tells its format from its content."""

import gzip
import io
import re
import zlib
from pathlib import Path

from valhalla_audit.model.encoding import to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.text import visible
from valhalla_audit.pack.heat.chrome_trace import read_chrome_trace
from valhalla_audit.pack.heat.operator_table import read_operator_table
from valhalla_audit.pack.heat.timings import Profile, ProfileError, merged
from valhalla_audit.pack.manifest import sha256

MAX_BYTES = 512 * 2**20
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb"\s*(?:\{|\[\s*[{\]])")
_HINT = "--profile takes one CSV of operator times, or one Chrome trace (JSON, gzipped or not)"


def read_profile(path: Path) -> Profile:
    try:
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            return parse_profile(file.read(MAX_BYTES + 1), path.name)
    except OSError as error:
        raise InputError(f"cannot read the profile {path}: {error.strerror}", _HINT) from None
    except ProfileError as error:
        raise InputError(f"cannot read the profile {path}: {error}", _HINT) from None


def parse_profile(raw: bytes, file_name: str) -> Profile:
    data = _unzipped(raw) if raw.startswith(_GZIP) else raw
    _check_size(len(data))
    if data.startswith(_WORKBOOKS):
        raise ProfileError("it is a workbook or an archive; save the sheet as CSV")
    text = to_text(data)
    timings, reading = read_chrome_trace(text) if _JSON.match(text) else read_operator_table(text.decode(), file_name)
    if not timings:
        raise ProfileError("it holds no measured time; the profiler may have stopped before a whole step")
    return Profile(visible(file_name), sha256(raw), reading, merged(timings))


def _unzipped(raw: bytes) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ProfileError(f"its gzip stream is damaged ({error})") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ProfileError(f"it is larger than {MAX_BYTES // 2**20} MiB; record fewer steps")
