import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

from oddspike.data import read
from oddspike.errors import OddspikeWarning
from oddspike.recording import make_events

ENCODERS = runpy.run_path(str(Path(__file__).with_name("encoders.py")))["ENCODERS"]


def pytest_generate_tests(metafunc):
    if "variety" in metafunc.fixturenames and not metafunc.definition.get_closest_marker(
        "parametrize"
    ):
        metafunc.parametrize("variety", ENCODERS)


@pytest.fixture(scope="session")
def random_events():
    def make(n=3000, size=(240, 180), span_us=500_000, seed=0, start_us=1000):
        """The last event is in the far corner, so that the size can be inferred."""
        rng = np.random.default_rng(seed)
        x, y, t = (rng.integers(limit, size=n) for limit in (*size[:2], span_us))
        x[-1], y[-1] = size[0] - 1, size[1] - 1
        return make_events(x, y, np.sort(t) + start_us, rng.integers(2, size=n))

    return make


@pytest.fixture
def encoded(tmp_path):
    def encode(variety, events, size=(240, 180), name="events.bin"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        ENCODERS[variety](path, events, *size)
        return path

    return encode


@pytest.fixture(scope="session")
def read_noting():
    def call(path, sensor_size=(240, 180)):
        """The recording, and all that the user was told about it."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", OddspikeWarning)
            recording = read(path, sensor_size)
        return recording, " ".join(str(note.message) for note in caught)

    return call
