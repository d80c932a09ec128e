import pytest
from demo_build import built_demo  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VALHALLA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
