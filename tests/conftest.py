import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker("third_party")


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    """Tests never read or fill the user's cache. Parallel workers share one, as processes do."""
    base = tmp_path_factory.getbasetemp()
    root = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NETPOLY_CACHE", os.environ.get("NETPOLY_TEST_CACHE", str(root / "cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The directory of third-party networks and data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the data directory ../shared")
    return SHARED
