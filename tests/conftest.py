import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.peers import require

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def tofu():
    """The path of OpenTofu."""
    return require(shutil.which("tofu"), "tofu")


@pytest.fixture(scope="session")
def plugin_mirror():
    """An unpacked mirror of real plugins: HOST/NAMESPACE/TYPE/VERSION/PLATFORM/BINARY."""
    return Path(require(os.environ.get("PEER_PLUGINS"), "the provider plugins"))
