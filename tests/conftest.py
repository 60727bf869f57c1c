"""Small hand-made data, and the command line, for the tests of every part."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from oddspike import pipeline
from oddspike.cli import main

os.environ["ODDSPIKE_PROGRESS"] = "0"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run side by side


def _bars(rng, size, start_s, end_s, n_bars, downward):
    """Columns t, x, y, p of bars, 8 px long and 4 px thick, that cross the sensor at 60 px/s."""
    along, across = size[::-1] if downward else size
    rows = []
    for _ in range(n_bars):
        step = np.arange(int((end_s - start_s) * 60)).repeat(8)
        side = rng.integers(across - 8) + np.arange(len(step)) % 8
        front = rng.integers(along) + step
        for lag, polarity in ((0, 1), (4, 0)):
            t_us = (start_s + (step + rng.random(len(step)) / 2) / 60) * 1e6
            x, y = (side, (front - lag) % along) if downward else ((front - lag) % along, side)
            rows.append(np.stack([t_us, x, y, np.full(len(step), polarity)]))
    return np.concatenate(rows, axis=1).astype(np.int64)


def _write_clip(path, seed=0, duration_s=2.0, odd_s=None, size=(40, 32), clock_us=0, sized=True):
    """Three bars move right. During ``odd_s``, four more move down, which any model notices."""
    rng = np.random.default_rng(seed)
    parts = [_bars(rng, size, 0, duration_s, 3, False)]
    parts += [_bars(rng, size, *odd_s, 4, True)] if odd_s else []
    highest = [[duration_s * 1e6], [size[0]], [size[1]], [2]]
    parts.append((rng.random((4, int(400 * duration_s))) * highest).astype(np.int64))
    parts[-1][0, :2] = 0, round(duration_s * 1e6) - 1
    columns = np.concatenate(parts, axis=1)
    t, x, y, p = columns[:, np.argsort(columns[0], kind="stable")]
    path.parent.mkdir(parents=True, exist_ok=True)
    stated = {"width": size[0], "height": size[1]} if sized else {}
    np.savez(path, t=t + clock_us, x=x, y=y, p=p, **stated)
    return path


def _write_site(folder, **options):
    for i in range(4):
        _write_clip(folder / "train" / f"normal{i}.npz", i, 3.0, **options)
    for i in range(2):
        _write_clip(folder / "test" / f"calm{i}.npz", 10 + i, **options)
        _write_clip(folder / "test" / f"odd{i}.npz", 20 + i, odd_s=(1.0, 2.0), **options)
    rows = "file,start_s,end_s,kind\nodd0.npz,1,2,cross\nodd1.npz,1,2,cross\n"
    (folder / "labels.csv").write_text(rows)
    return folder


@pytest.fixture(scope="session")
def write_clip():
    return _write_clip


@pytest.fixture(scope="session")
def write_site():
    return _write_site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A dataset folder that no test may change."""
    return _write_site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def site_models(site, tmp_path_factory):
    """Gives the folder of a model, by name, that was trained briefly on ``site``."""
    folder = tmp_path_factory.mktemp("models")

    def trained(name):
        if not (folder / name).exists():
            pipeline.train(site, folder / name, name, effort=0.2 if name == "snn" else 0.01)
        return folder / name

    return trained


@pytest.fixture(scope="session")
def real_recordings():
    if not Path(os.environ.get("ODDSPIKE_RECORDINGS", ""), "expected.json").is_file():
        pytest.skip("ODDSPIKE_RECORDINGS does not name the folder of real recordings")
    return Path(os.environ["ODDSPIKE_RECORDINGS"])


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Whether this is a short message, with status 2, that has all these words."""
        short = "Traceback" not in self.err and len(self.err) < 1000
        return (self.status, self.out, short) == (2, "", True) and all(
            str(word) in self.err for word in words
        )


@pytest.fixture
def oddspike_command(capsys):
    """Runs the command line in this process."""

    def call(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return call
