"""Where Valhalla keeps what it can work out again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`$VALHALLA_CACHE`, or the user's cache folder. It may not exist yet, and may be read-only."""
    if chosen := os.environ.get("VALHALLA_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("valhalla", appauthor=False)
