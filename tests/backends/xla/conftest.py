import pytest


@pytest.fixture(autouse=True)
def outcomes(fresh_context, always_xla):
    return always_xla
