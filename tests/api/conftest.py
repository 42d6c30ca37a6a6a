import pytest

from asyncengine import Engine
from asyncengine.backends import MemoryBackend
from tests.support.embedding import Shop, configuration


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def engine(shop):
    async with Engine(providers=shop.providers) as engine:
        yield engine


@pytest.fixture
def workspace(engine):
    """Makes workspaces that share one backend, from the text of a main.tf."""
    backend = MemoryBackend()
    return lambda text, **options: engine.workspace(configuration(text), backend=backend, **options)
