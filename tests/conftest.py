import multiprocessing
import os

import pytest
from demo_build import built_demo  # noqa: F401

from valhalla_audit.index import extraction

if method := os.environ.get("VALHALLA_TEST_START_METHOD"):
    multiprocessing.set_start_method(method, force=True)
    extraction._WORTH_WORKERS = 1  # or a test's few files would need none


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VALHALLA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
