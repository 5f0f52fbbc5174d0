import pytest


@pytest.fixture(autouse=True)
def index_in_this_process(monkeypatch):
    """Spare each small corpus the cost of forking. `test_index.py` covers the workers."""
    monkeypatch.setattr("lt_tts.data.shards.building.map_in_processes", map)
