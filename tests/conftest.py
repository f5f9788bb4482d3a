"""Fixtures that several test files share."""

import pytest


@pytest.fixture
def uncompiled():
    """Run PyTensor graphs in Python, where compiling them would take most of a test's time."""
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield
