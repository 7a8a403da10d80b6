import pytest

import msnb as ms


@pytest.fixture(autouse=True)
def fresh_parallel_context(fresh_context):
    ms.set_context(mode=ms.GRAPH_MODE)
    yield
    ms.reset_auto_parallel_context()
