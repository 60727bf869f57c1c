"""A toy scene for every model: squares that drift to the right, over a little noise."""

import numpy as np
import pytest

from oddspike.recording import Recording, make_events


def _drifting_squares(seed, duration_s=2.0, size=(45, 34), speed_px_s=60.0, side=9):
    rng = np.random.default_rng(seed)
    width, height = size
    end_us = int(duration_s * 1e6)
    n_noise = int(200 * duration_s)
    parts = [[rng.integers(limit, size=n_noise) for limit in (width, height, end_us, 2)]]
    step, row = np.mgrid[: int(abs(speed_px_s) * duration_s), :side].reshape(2, -1)
    for top, left in rng.integers(0, (height - side, width), (2, 2)):
        for polarity in (0, 1):
            t_us = (step + rng.random(len(step)) / 4) / abs(speed_px_s) * 1e6
            x = (left + np.sign(speed_px_s) * (step + side * polarity)) % width
            parts.append([x, top + row, t_us, np.full(len(step), polarity)])
    x, y, t_us, p = np.concatenate(parts, 1)
    order = np.argsort(t_us, kind="stable")
    return Recording(make_events(*(v[order] for v in (x, y, t_us, p))), (*size, 2), 0, end_us)


@pytest.fixture(scope="session")
def drifting_squares():
    return _drifting_squares
