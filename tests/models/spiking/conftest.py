import numpy as np
import pytest

from oddspike.recording import Recording, make_events


def _boxes(seed, speed_px_s=60.0, duration_s=2.0, size=(56, 40), side=8, noise_hz=0.0):
    """Bright squares that wrap around the view. Each edge gives a pixel a burst of four events."""
    rng = np.random.default_rng(seed)
    width, height = size
    parts = []
    for top in (4, height - 4 - side):
        start, n_columns = rng.uniform(0, width), int(abs(speed_px_s) * duration_s)
        column, y, p, k = np.indices((n_columns, side, 2, 4)).reshape(4, -1)
        t_us = (column + rng.random(len(column)) * 0.1 + k / 5) / abs(speed_px_s) * 1e6
        x = (int(start) + np.sign(speed_px_s).astype(int) * (column + p * side)) % width
        parts.append(make_events(x, top + y, t_us, p))
    n = int(noise_hz * width * height * duration_s)
    parts.append(make_events(*(rng.integers(0, top, n) for top in (*size, duration_s * 1e6, 2))))
    events = np.concatenate(parts)
    events = events[np.argsort(events["t"], kind="stable")]
    return Recording(events, (*size, 2), 0, int(duration_s * 1e6))


@pytest.fixture(scope="session")
def boxes():
    return _boxes
