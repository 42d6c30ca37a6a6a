"""Real components that tests run against. `scripts/test` installs them."""

import os

import pytest


def require(found, name):
    """Gives `found`; without it the test is skipped, except in CI, where it fails."""
    if found:
        return found
    reason = f"{name} not installed: run scripts/test with micromamba on PATH"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
