import pytest
import torch
from hypothesis import settings
from toys import clustered_graph

import kgtutor

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test uses the user's cache or mirror, or another test's random numbers."""
    monkeypatch.setenv("KGTUTOR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KGTUTOR_MIRROR", str(tmp_path / "no mirror"))
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def world():
    return kgtutor.load("world")


@pytest.fixture(scope="session")
def small():
    return clustered_graph()
