import pytest

from tests.parts.registry import Registry


@pytest.fixture
def registry():
    with Registry() as running:
        yield running
