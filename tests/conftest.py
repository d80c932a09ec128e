import multiprocessing
import os

import pytest
from demo_build import built_demo  # noqa: F401

if method := os.environ.get("VALHALLA_TEST_START_METHOD"):
    multiprocessing.set_start_method(method, force=True)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VALHALLA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
