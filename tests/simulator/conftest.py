import os
from ctypes.util import find_library

import numpy as np
import pytest

from oddspike.simulator import Clip, Scenario, load_scenario, record
from oddspike.simulator.agents.spawner import Spawner
from oddspike.simulator.geometry.frustum import Frustum


@pytest.fixture
def lone():
    """A scene of one still, evenly lit cube at the origin, with changes."""

    def make(changes=None, **group):
        own = {"count": 1, "shapes": ["cube"], "size": 30, "spread": 0, "brightness": 0.8}
        base = Scenario(
            camera={"fov_deg": 20},
            light={"ambient": 1},
            sensor={"preset": "clean"},
            objects={"it": own | group},
        )
        return load_scenario(base, changes)

    return make


@pytest.fixture
def still():
    """The extras of a scene's first frame."""

    def take(scenario, *keep, **options):
        scenario = load_scenario(scenario, {"extras": {"keep": keep, "every_us": 1}})
        clip = Clip(duration_s=scenario.camera.frame_us / 1e6)
        return record(scenario, clip, **options).truth.extras

    return take


@pytest.fixture
def tracks_of():
    """A clip's tracks, a hundred times a second, without rendering."""

    def tracks(scenario, clip=None, seconds=4.0):
        t_s = np.arange(round(100 * seconds)) / 100
        return Spawner(scenario, clip or Clip(), Frustum(scenario), 0.0).tracks(t_s)

    return tracks


@pytest.fixture
def egl():
    """CI installs EGL, and so must not skip."""
    if not (find_library("EGL") or os.environ.get("CI")):
        pytest.skip("EGL is not installed")
