import pytest
from scan_writers import ROOM, rectangles

from neuralplane.quality import sampling


@pytest.fixture
def few_samples(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_COUNT", 20_000)


@pytest.fixture(scope="session")
def room_shapes():
    return [shape for _, shapes in ROOM for shape in shapes]


@pytest.fixture(scope="session")
def room(room_shapes):
    return rectangles(room_shapes, 0.1)
