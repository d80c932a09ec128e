"""File names are UTF-8 whatever the locale, so that one tree gives the same evidence everywhere."""

import io
import os
import sys

_STREAMS = "valhalla_streams"


def ensure_utf8_mode() -> None:
    """Python settles how it decodes names as it starts, so under another locale it is started again.

    The terminal keeps its own encoding. The environment stays as it is, since `replay` hands it on.
    """
    if sys.getfilesystemencoding() != "utf-8" and _STREAMS not in sys._xoptions:
        options = ("-X", "utf8", "-X", f"{_STREAMS}={sys.stdout.encoding}")
        os.execv(sys.executable, [sys.executable, *options, *sys.orig_argv[1:]])
    if encoding := sys._xoptions.get(_STREAMS):
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding=str(encoding), errors="backslashreplace")
