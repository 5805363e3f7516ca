import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--all", action="store_true", help="also run slow and browser tests, and require MIXWELL_CASES"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--all"):
        return
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip(reason="slow: run `make test-all`"))
        if item.get_closest_marker("browser"):
            item.add_marker(pytest.mark.skip(reason="needs Chromium: run `make test-all`"))
        if item.get_closest_marker("s3") and not shutil.which("weed"):
            item.add_marker(pytest.mark.skip(reason="needs `weed` on PATH: conda-forge's seaweedfs"))
        if item.get_closest_marker("cases") and "MIXWELL_CASES" not in os.environ:
            item.add_marker(pytest.mark.skip(reason="needs the reference cases: set MIXWELL_CASES"))


@pytest.fixture(scope="session")
def cases():
    folder = Path(os.environ.get("MIXWELL_CASES", ""))
    assert (folder / "eight_schools").is_dir(), "set MIXWELL_CASES to the folder of reference cases"
    return folder.resolve()


@pytest.fixture
def untranslated(monkeypatch):
    """Stan programs stay with stanli, as those do that cannot become model text."""
    monkeypatch.setattr("mixwell.frontends.stan.model.translation_of", lambda *_: None)
